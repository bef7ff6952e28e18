#pragma once

// Errors here and in the readers built on it have no place yet: the public function that was called gives them one.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace lamina::io {

/// Deflate cannot shrink data by more, so a small file cannot hold a huge array.
inline constexpr uint64_t best_compression = 1032;

/// Bytes that are read once, from front to back.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// There are no more bytes than this in all.
  virtual uint64_t most_bytes() const = 0;
  /// Refuses a source that ends early.
  void read(void* destination, size_t bytes);
  /// Refuses further bytes. Only at the end can a compressed source compare its checksum.
  void expect_end();

 private:
  /// 0 at the end.
  virtual size_t read_some(void* destination, size_t bytes) = 0;
};

/// The file's content, unpacked if it is gzipped.
std::unique_ptr<ByteSource> open_unpacked(const std::filesystem::path& path);

/// All of a file or pipe.
std::string read_text(const std::filesystem::path& path, size_t most_bytes);

enum class FileFormat : uint8_t { zip, hdf5, npy, other };
/// By the first bytes. Refuses what is missing, empty, unreadable or not a file.
FileFormat format_of(const std::filesystem::path& path);

}  // namespace lamina::io
