#include "containers/byte_range.h"

#include <lamina/graph/error.h>

#include <algorithm>
#include <memory>

#include "containers/checksum.h"
#include "containers/plain_file.h"

namespace lamina::io {

ByteRange range_of_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<const PlainFile>(path);
  require(file->try_lock() != PlainFile::Lock::exclusive,
          "a program has this file open for writing, so values may be missing. Close it there first.");
  return {file->size(), [file](uint64_t offset, void* to, size_t bytes) { file->read(offset, to, bytes); }};
}

ByteRange range_holding(std::string bytes) {
  const auto held = std::make_shared<const std::string>(std::move(bytes));
  return {held->size(),
          [held](uint64_t offset, void* to, size_t count) { held->copy(static_cast<char*>(to), count, offset); }};
}

ByteRange range_over(std::string_view bytes) {
  return {bytes.size(),
          [bytes](uint64_t offset, void* to, size_t count) { bytes.copy(static_cast<char*>(to), count, offset); }};
}

uint32_t checksum_of(const ByteRange& range, uint64_t count) {
  // A piece stays in L2 between the read and the sum.
  constexpr uint64_t piece_bytes = 256 << 10;
  uint32_t sum = 0;
  std::string piece;
  for (uint64_t done = 0; done < count; done += piece.size()) {
    piece.resize(std::min(count - done, piece_bytes));
    range.read(done, piece.data(), piece.size());
    sum = checksum(piece, sum);
  }
  return sum;
}

}  // namespace lamina::io
