#pragma once

// The limits of this process's cgroups (v1 or v2) and their ancestors. `root` is put in front of /proc and /sys.

#include <cstdint>
#include <optional>
#include <string>

namespace lamina::detail {

/// The CPU quota in cores, rounded up; nothing if there is none.
std::optional<int> cpu_quota(const std::string& root = "");
/// The cores that CPU affinity and the quota allow. The ranks on a machine share them.
int usable_cores(const std::string& root = "");

/// The lesser of the machine's memory and the quota, in bytes.
uint64_t usable_memory(const std::string& root = "");
/// `usable_memory`, plus as much of the machine's swap as the quotas allow.
uint64_t usable_memory_and_swap(uint64_t machine_swap, const std::string& root = "");

}  // namespace lamina::detail
