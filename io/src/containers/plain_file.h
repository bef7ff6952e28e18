#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "file_stamp.h"

namespace lamina::io {

/// A file that any thread reads at any place. It stays the same file when another one takes its name.
class PlainFile {
 public:
  explicit PlainFile(const std::filesystem::path& path);
  /// Another handle to a file that is open.
  explicit PlainFile(int descriptor);
  /// An empty one without a name, which goes with this object or its process. It is in $TMPDIR, or else in /var/tmp,
  /// since /tmp is often memory.
  PlainFile();
  PlainFile(const PlainFile&) = delete;
  PlainFile& operator=(const PlainFile&) = delete;
  ~PlainFile();

  uint64_t size() const;
  FileStamp stamp() const { return stamp_of(descriptor_); }
  enum class Lock : uint8_t { free, exclusive, unsupported };
  /// What a reader meets that tries `flock`. No lock is kept.
  Lock try_lock() const;
  void read(uint64_t offset, void* destination, size_t bytes) const;
  void append(const void* source, size_t bytes) const;
  void write(uint64_t offset, const void* source, size_t bytes) const;
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

/// Moves a new descriptor away from 0, 1 and 2. Where those are closed, messages would else be written into its file.
int above_standard_streams(int descriptor);

}  // namespace lamina::io
