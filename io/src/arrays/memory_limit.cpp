#include <lamina/io/detail/memory_limit.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <string>

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

/// No limit for a file that is absent or says "max".
uint64_t limit_in(const fs::path& file) {
  std::string text;
  std::getline(std::ifstream(file), text);
  uint64_t bytes = UINT64_MAX;
  std::from_chars(text.data(), text.data() + text.size(), bytes);
  return bytes;
}

/// A group is also bound by those above it.
uint64_t limit_of_group(const fs::path& root, const fs::path& group, const char* file) {
  fs::path folder = root;
  uint64_t least = limit_in(folder / file);
  for (const fs::path& step : group.relative_path()) least = std::min(least, limit_in((folder /= step) / file));
  return least;
}

uint64_t container_limit() {
  uint64_t least = UINT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(line.find(':', line.find(':') + 1) + 1);
    if (line.starts_with("0::")) least = std::min(least, limit_of_group("/sys/fs/cgroup", group, "memory.max"));
    if (line.find(":memory:") != std::string::npos)
      least = std::min(least, limit_of_group("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
  }
  return least;
}

}  // namespace

uint64_t memory_limit() {
  uint64_t least = std::min<uint64_t>(container_limit(), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) == 0) least = std::min<uint64_t>(least, limit.rlim_cur);
  }
  return least;
}

}  // namespace lamina::io
