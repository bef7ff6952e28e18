#pragma once

#include <cstdint>
#include <filesystem>

namespace lamina::io {

/// What tells one version of a file from the next, without reading it.
struct FileStamp {
  uint64_t device = 0, inode = 0;
  int64_t bytes = 0, modified_seconds = 0, modified_nanoseconds = 0;

  bool is_of_same_file(const FileStamp& other) const { return device == other.device && inode == other.inode; }
  bool operator==(const FileStamp&) const = default;
};

/// All zeros for a file that is not there.
FileStamp stamp_of(const std::filesystem::path& path);
FileStamp stamp_of(int descriptor);

/// Refuses a file that has changed while its rows were still needed.
void require_unchanged(const FileStamp& first, const FileStamp& now, const std::filesystem::path& path);

}  // namespace lamina::io
