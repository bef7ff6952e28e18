#pragma once

#include <optional>
#include <string>

namespace lamina::cpu {

/// The tightest CPU quota of this process's cgroups (v1 or v2) and their ancestors, in cores, rounded up.
/// `root` is put in front of /proc and /sys.
std::optional<int> cpu_quota(const std::string& root = "");

/// The cores that CPU affinity and the quota allow. The ranks on a machine share them.
int usable_cores(const std::string& root = "");

}  // namespace lamina::cpu
