#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace lamina::io {

class FileImage;

/// A file that takes the place of `path` on `commit`, and leaves no trace without it.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void write(const FileImage& image);
  /// Sets the place of the next `write`.
  void seek(uint64_t offset);
  /// Ends the writing, which is where a full disk may show. Files that belong together all do this before any `commit`.
  void finish();
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path target_;     // `path_` with links resolved, so that a link stays a link
  std::filesystem::path temporary_;  // empty after `commit`
  int descriptor_ = -1;
};

}  // namespace lamina::io
