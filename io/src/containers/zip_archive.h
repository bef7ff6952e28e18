#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "containers/byte_range.h"
#include "containers/input.h"

struct zip;

namespace lamina::io {

/// Members are only ever read into memory, so their names lead nowhere.
class ZipReader {
 public:
  explicit ZipReader(const std::filesystem::path& path);
  /// `image` must outlive the reader.
  explicit ZipReader(std::span<const std::byte> image);

  const std::vector<std::string>& names() const { return names_; }
  bool has(std::string_view name) const;
  /// Must not outlive the reader.
  std::unique_ptr<ByteSource> open(const std::string& name) const;
  std::string read(const std::string& name, uint64_t most_bytes = UINT64_MAX) const;
  /// Checks the member's checksum. One that is not compressed stays in the archive, which the range keeps open.
  ByteRange range(const std::string& name) const;

 private:
  /// Takes the archive, or refuses with `error_code` if it is null.
  void adopt(zip* archive, int error_code);

  std::shared_ptr<zip> archive_;
  std::vector<std::string> names_;
  uint64_t file_bytes_ = 0;
};

}  // namespace lamina::io
