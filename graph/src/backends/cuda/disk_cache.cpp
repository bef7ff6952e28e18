#include "backends/cuda/disk_cache.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

#include "backends/cuda/settings.h"

namespace lamina::cuda {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_files = 4096;
constexpr auto extension = ".kernels";

/// FNV-1a, in 16 digits.
std::string digest(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char letter : text) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

fs::path path_of(const std::string& key) { return fs::path(settings().cache_folder) / (digest(key) + extension); }

/// A file starts with this, so that neither damage nor another key with the same name passes.
std::string header_of(const std::string& key, std::string_view result) { return digest(result) + key; }

void drop_oldest_half_if_full() {
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  std::error_code ignored;
  for (fs::directory_iterator entry(settings().cache_folder, ignored), end; entry != end; entry.increment(ignored)) {
    if (entry->path().extension() == extension) files.emplace_back(entry->last_write_time(ignored), entry->path());
  }
  if (files.size() < most_files) return;
  std::sort(files.begin(), files.end());
  for (size_t i = 0; i < files.size() / 2; ++i) fs::remove(files[i].second, ignored);
}

}  // namespace

std::optional<std::string> find_on_disk(const std::string& key) {
  if (settings().cache_folder.empty()) return {};
  std::ostringstream read;
  read << std::ifstream(path_of(key), std::ios::binary).rdbuf();
  const std::string content = read.str();
  std::string result = content.substr(std::min(content.size(), header_of(key, "").size()));
  return content.starts_with(header_of(key, result)) ? std::optional(std::move(result)) : std::nullopt;
}

void keep_on_disk(const std::string& key, const std::string& result) {
  if (settings().cache_folder.empty()) return;
  std::error_code ignored;
  fs::create_directories(settings().cache_folder, ignored);
  static std::once_flag is_tidied;
  std::call_once(is_tidied, drop_oldest_half_if_full);
  const fs::path path = path_of(key),
                 draft = fs::path(path).replace_extension(fmt::format("{}{}", getpid(), extension));
  std::ofstream(draft, std::ios::binary) << header_of(key, result) << result;
  fs::rename(draft, path, ignored);
}

}  // namespace lamina::cuda
