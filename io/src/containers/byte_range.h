#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace lamina::io {

/// Bytes that are read at any place: a file, a member of an archive, or memory. A copy keeps them open.
struct ByteRange {
  uint64_t size = 0;
  /// The caller stays within `size`.
  std::function<void(uint64_t offset, void* destination, size_t bytes)> read = {};
  /// What `checksum_of` gave when the range was opened, if that is known.
  std::optional<uint32_t> first_checksum = {};
};

ByteRange range_of_file(const std::filesystem::path& path);
ByteRange range_holding(std::string bytes);
/// `bytes` must outlive the range.
ByteRange range_over(std::string_view bytes);

/// The checksum of the first `count` bytes, which are read piece by piece.
uint32_t checksum_of(const ByteRange& range, uint64_t count);

}  // namespace lamina::io
