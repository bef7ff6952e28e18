#include <algorithm>
#include <map>
#include <utility>

#include "ir/context.h"
#include "ir/resource.h"

namespace lamina {
namespace {

using detail::Resource;

struct Container {
  std::vector<std::weak_ptr<Resource>> members;
  /// `members` is swept when it has doubled.
  size_t swept_size = 0;
  /// The shared resources, by kind and name. After a reset only handles keep these alive, and the name still finds
  /// them.
  std::map<std::pair<std::string, std::string>, std::weak_ptr<Resource>> shared;
  std::map<const Resource*, std::shared_ptr<Resource>> kept;

  void sweep() {
    std::erase_if(members, [](const auto& member) { return member.expired(); });
    std::erase_if(shared, [](const auto& entry) { return entry.second.expired(); });
    swept_size = members.size();
  }
};

struct Containers {
  std::mutex mutex;
  std::map<std::string, Container> by_name;
  uint64_t last_id = 0;
};

Containers& containers() {
  static Containers all;
  return all;
}

std::vector<std::shared_ptr<Resource>> members_of(const std::vector<std::string>& names) {
  const std::lock_guard lock(containers().mutex);
  std::vector<std::shared_ptr<Resource>> members;
  for (const auto& [name, container] : containers().by_name) {
    if (std::find(names.begin(), names.end(), name) == names.end()) continue;
    for (const std::weak_ptr<Resource>& member : container.members) {
      if (auto alive = member.lock()) members.push_back(std::move(alive));
    }
  }
  std::sort(members.begin(), members.end(), [](const auto& a, const auto& b) { return a->id < b->id; });
  return members;
}

void drop_names(const std::vector<std::string>& names) {
  const std::lock_guard lock(containers().mutex);
  for (const std::string& name : names) {
    const auto found = containers().by_name.find(name);
    if (found == containers().by_name.end()) continue;
    found->second.kept.clear();
    found->second.sweep();
    if (found->second.members.empty()) containers().by_name.erase(found);
  }
}

}  // namespace

ContainerScope::ContainerScope(std::string name) {
  require(!name.empty(), "a container needs a name.");
  outer_ = std::exchange(detail::thread_context().container, std::move(name));
}

ContainerScope::~ContainerScope() { detail::thread_context().container = std::move(outer_); }

namespace detail {

std::string Resource::description() const {
  return name.empty() ? format_text("the unnamed {} in the container '{}'", kind, container)
                      : format_text("the {} '{}' in the container '{}'", kind, name, container);
}

void Resource::throw_not_initialized() const {
  throw NotInitializedError(description() + " is not initialized: the container was reset.");
}

std::shared_ptr<Resource> place(std::shared_ptr<Resource> fresh, const Placement& placement) {
  fresh->kind = placement.kind;
  fresh->name = placement.name;
  fresh->container = placement.container.value_or(current_container());
  require(!fresh->container.empty(), "a container needs a name.");

  const std::lock_guard lock(containers().mutex);
  Container& container = containers().by_name[fresh->container];
  if (placement.is_shared) {
    std::weak_ptr<Resource>& entry = container.shared[{placement.kind, placement.name}];
    if (auto present = entry.lock()) return container.kept[present.get()] = present;
    entry = container.kept[fresh.get()] = fresh;
  }
  fresh->id = ++containers().last_id;
  container.members.push_back(fresh);
  if (container.members.size() > 2 * container.swept_size) container.sweep();
  return fresh;
}

bool release_containers(const std::vector<std::string>& names, std::chrono::steady_clock::time_point deadline) {
  {
    const std::vector<std::shared_ptr<Resource>> members = members_of(names);
    std::vector<std::unique_lock<std::recursive_timed_mutex>> locks;
    // ThreadSanitizer does not know the call that waits by the steady clock.
    const auto wall_deadline = std::chrono::system_clock::now() + (deadline - std::chrono::steady_clock::now());
    for (const auto& member : members) {
      if (!locks.emplace_back(member->writer, wall_deadline).owns_lock()) return false;
    }
    for (const auto& member : members) member->release();
  }
  drop_names(names);
  return true;
}

}  // namespace detail
}  // namespace lamina
