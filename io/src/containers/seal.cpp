#include "containers/seal.h"

#include <lamina/io/detail/checksum.h>

#include <algorithm>

#include "containers/plain_file.h"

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

std::string sealed(std::string image) {
  image += seal_for(checksum(image));
  return image;
}

bool has_broken_seal(std::string_view image) {
  if (image.size() < seal_bytes) return false;
  const std::string_view content = image.substr(0, image.size() - seal_bytes), seal = image.substr(content.size());
  return is_seal(seal) && seal != seal_for(checksum(content));
}

bool file_has_broken_seal(const std::filesystem::path& path) {
  const PlainFile file(path);
  if (file.size() < seal_bytes) return false;
  const uint64_t end = file.size() - seal_bytes;
  std::string seal(seal_bytes, '\0'), block;
  file.read(end, seal.data(), seal.size());
  if (!is_seal(seal)) return false;
  uint32_t sum = 0;
  for (uint64_t done = 0; done < end; done += block.size()) {
    block.resize(std::min<uint64_t>(end - done, 1U << 20));
    file.read(done, block.data(), block.size());
    sum = checksum(block, sum);
  }
  return seal != seal_for(sum);
}

}  // namespace lamina::io
