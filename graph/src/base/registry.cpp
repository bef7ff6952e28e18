#include <lamina/graph/registry.h>

#include <map>
#include <mutex>

namespace lamina::detail {

struct RegistryCore::State {
  struct Entry {
    Factory factory;
    Describe describe;
    /// The class's own name, which differs from the entry's key if that is an alias.
    std::string class_name;
    std::shared_ptr<const void> traits = {};
  };

  std::string noun;
  std::mutex mutex;
  std::map<std::string, Entry> entries;

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(entries.size());
    for (const auto& entry : entries) all.push_back(entry.first);
    return all;
  }
  const Entry& at(const std::string& name) const {
    const auto found = entries.find(name);
    if (found == entries.end()) refuse("there is no {} '{}'.{}", noun, name, suggest(name, names()));
    return found->second;
  }
};

RegistryCore::RegistryCore(std::string noun) : state_(std::make_shared<State>()) { state_->noun = std::move(noun); }

void RegistryCore::add(const std::string& name, Factory factory, Describe describe) const {
  const std::lock_guard lock(state_->mutex);
  // The aliases of a class that is replaced keep the old one.
  for (auto& [alias, entry] : state_->entries) {
    if (entry.class_name == name) entry.class_name = alias;
  }
  state_->entries[name] = {std::move(factory), describe, name};
}

void RegistryCore::add_alias(const std::string& alias, const std::string& name) const {
  const std::lock_guard lock(state_->mutex);
  const State::Entry entry = state_->at(name);
  state_->entries[alias] = entry;
}

bool RegistryCore::contains(const std::string& name) const {
  const std::lock_guard lock(state_->mutex);
  return state_->entries.contains(name);
}

std::vector<std::string> RegistryCore::names() const {
  const std::lock_guard lock(state_->mutex);
  return state_->names();
}

RegistryCore::Factory RegistryCore::factory(const std::string& name) const {
  const std::lock_guard lock(state_->mutex);
  return state_->at(name).factory;
}

void RegistryCore::set_traits(const std::string& name, const std::shared_ptr<const void>& traits) const {
  const std::lock_guard lock(state_->mutex);
  const std::string class_name = state_->at(name).class_name;
  for (auto& [alias, entry] : state_->entries) {
    if (entry.class_name == class_name) entry.traits = traits;
  }
}

std::shared_ptr<const void> RegistryCore::traits(const std::string& name) const {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->entries.find(name);
  return found != state_->entries.end() ? found->second.traits : nullptr;
}

std::vector<ClassInfo> RegistryCore::classes() const {
  // A copy, since a default may come from this very registry.
  const auto entries = [&] {
    const std::lock_guard lock(state_->mutex);
    return state_->entries;
  }();
  std::map<std::string, ClassInfo> by_name;
  for (const auto& [name, entry] : entries) {
    ClassInfo& info = by_name[entry.class_name];
    info.name = entry.class_name;
    if (name != entry.class_name) info.aliases.push_back(name);
    if (!info.arguments && entry.describe != nullptr) info.arguments = entry.describe();
  }
  std::vector<ClassInfo> all;
  all.reserve(by_name.size());
  for (auto& entry : by_name) all.push_back(std::move(entry.second));
  return all;
}

}  // namespace lamina::detail
