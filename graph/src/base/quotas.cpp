#include "base/quotas.h"

#include <sys/resource.h>
#include <tbb/info.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <vector>

#include "base/launch.h"
#include "base/machine.h"

namespace lamina::detail {
namespace {

/// The folders of the groups that bind this process under a controller.
std::vector<std::string> group_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "id:controllers:path". Version 2 lists no controllers.
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    const std::string mount = root + "/sys/fs/cgroup" + (controllers.empty() ? "" : "/" + controller);
    // A container often sees its own group at the top of the mount, whatever the path says.
    for (size_t end = path.size();; end = path.rfind('/', end - 1)) {
      folders.push_back(mount + path.substr(0, end));
      if (end == 0 || end == std::string::npos) break;
    }
  }
  return folders;
}

/// Both versions write "no limit" as something other than a positive number: "max" or -1.
std::optional<int> read_cores(std::istream& quota_text, std::istream& period_text) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(quota_text >> quota) || !(period_text >> period) || quota <= 0 || period <= 0) return {};
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, std::numeric_limits<int>::max()));
}

std::optional<int> cores_in(const std::string& folder) {
  if (std::ifstream both(folder + "/cpu.max"); both) return read_cores(both, both);
  std::ifstream quota(folder + "/cpu.cfs_quota_us");
  std::ifstream period(folder + "/cpu.cfs_period_us");
  return read_cores(quota, period);
}

/// The least of `bytes` and of what this file says in each memory group.
uint64_t within_quotas(uint64_t bytes, const std::string& root, const char* file) {
  for (const std::string& folder : group_folders(root, "memory")) {
    if (uint64_t quota = 0; std::ifstream(folder + file) >> quota) bytes = std::min(bytes, quota);
  }
  return bytes;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> tightest;
  for (const std::string& folder : group_folders(root, "cpu")) {
    const std::optional<int> cores = cores_in(folder);
    if (cores && (!tightest || *cores < *tightest)) tightest = cores;
  }
  return tightest;
}

int usable_cores(const std::string& root) {
  const int allowed_by_affinity = tbb::info::default_concurrency();
  // A bound rank may still share its cores, as when several are bound to one socket.
  const int of_all_ranks = launch().is_bound ? static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) : allowed_by_affinity;
  const int own = std::min(of_all_ranks, cpu_quota(root).value_or(of_all_ranks)) / launch().count_on_machine;
  return std::clamp(own, 1, allowed_by_affinity);
}

uint64_t usable_memory(const std::string& root) {
  const uint64_t of_machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return within_quotas(within_quotas(of_machine, root, "/memory.max"), root, "/memory.limit_in_bytes");
}

uint64_t usable_memory_and_swap(uint64_t machine_swap, const std::string& root) {
  // Version 2 limits the swap by itself, and version 1 the sum.
  const uint64_t swap = within_quotas(machine_swap, root, "/memory.swap.max");
  return within_quotas(usable_memory(root) + swap, root, "/memory.memsw.limit_in_bytes");
}

uint64_t memory_limit() {
  uint64_t least = usable_memory();
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) == 0) least = std::min<uint64_t>(least, limit.rlim_cur);
  }
  return least;
}

}  // namespace lamina::detail
