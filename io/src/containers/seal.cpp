#include "containers/seal.h"

#include "containers/checksum.h"

namespace lamina::io {
namespace {

constexpr std::string_view mark = "lamina-crc32";
constexpr size_t seal_bytes = mark.size() + 4;

/// The mark may be what is damaged.
bool is_seal(std::string_view end) {
  size_t matches = 0;
  for (size_t i = 0; i < mark.size(); ++i) matches += end[i] == mark[i] ? 1 : 0;
  return matches >= mark.size() - 3;
}

std::string seal_for(uint32_t sum) {
  std::string seal(mark);
  for (unsigned shift = 0; shift < 32; shift += 8) seal += static_cast<char>(sum >> shift);
  return seal;
}

}  // namespace

FileImage sealed(FileImage image) {
  uint32_t sum = 0;
  for (const std::string_view piece : image.pieces()) sum = checksum(piece, sum);
  image.append(seal_for(sum));
  return image;
}

bool has_broken_seal(const ByteRange& file) {
  if (file.size < seal_bytes) return false;
  const uint64_t end = file.size - seal_bytes;
  std::string seal(seal_bytes, '\0');
  file.read(end, seal.data(), seal.size());
  return is_seal(seal) && seal != seal_for(checksum_of(file, end));
}

}  // namespace lamina::io
