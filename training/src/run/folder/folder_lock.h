#pragma once

#include <filesystem>

namespace lamina::detail {

/// Keeps other runs out of a folder, but no reader. It ends with its process, however that ends.
class FolderLock {
 public:
  /// Refuses a folder that another run has.
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_ = -1;
  /// The locked file. Where the file system has no locks, a link that names this process.
  std::filesystem::path path_;
};

}  // namespace lamina::detail
