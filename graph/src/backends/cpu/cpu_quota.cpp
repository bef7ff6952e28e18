#include "backends/cpu/cpu_quota.h"

#include <tbb/info.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>

#include "processes/launch.h"

namespace lamina::cpu {
namespace {

/// Both versions write "no limit" as something other than a positive number: "max" or -1.
std::optional<int> read_cores(std::istream& quota_text, std::istream& period_text) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(quota_text >> quota) || !(period_text >> period) || quota <= 0 || period <= 0) return {};
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, std::numeric_limits<int>::max()));
}

std::optional<int> quota_in(const std::string& folder) {
  if (std::ifstream both(folder + "/cpu.max"); both) return read_cores(both, both);
  std::ifstream quota(folder + "/cpu.cfs_quota_us");
  std::ifstream period(folder + "/cpu.cfs_period_us");
  return read_cores(quota, period);
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "id:controllers:path". Version 2 lists no controllers.
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container often sees its own group at the top of the mount, whatever the path says.
    for (size_t end = path.size();; end = path.rfind('/', end - 1)) {
      const std::optional<int> cores = quota_in(mount + path.substr(0, end));
      if (cores && (!tightest || *cores < *tightest)) tightest = cores;
      if (end == 0 || end == std::string::npos) break;
    }
  }
  return tightest;
}

int usable_cores(const std::string& root) {
  const detail::Launch& launch = detail::launch();
  const int allowed_by_affinity = tbb::info::default_concurrency();
  // A bound rank may still share its cores, as when several are bound to one socket.
  const int of_all_ranks = launch.is_bound ? static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) : allowed_by_affinity;
  const int own = std::min(of_all_ranks, cpu_quota(root).value_or(of_all_ranks)) / launch.count_on_machine;
  return std::clamp(own, 1, allowed_by_affinity);
}

}  // namespace lamina::cpu
