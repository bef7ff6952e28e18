#include "containers/checksum.h"

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>
#include <libdeflate.h>

#include <algorithm>
#include <functional>

namespace lamina::io {
namespace {

/// In pieces, since a model's largest table would take two or four times its memory.
template <class Narrow, class Wide>
uint32_t widened_checksum(const Tensor& array, auto widen, uint32_t sum) {
  constexpr size_t piece_size = 1 << 13;
  std::vector<Wide> piece(piece_size);
  std::span<const Narrow> left(detail::elements_of<Narrow>(array), array.spec().bytes() / sizeof(Narrow));
  while (!left.empty()) {
    const size_t count = std::min(left.size(), piece_size);
    std::transform(left.begin(), left.begin() + count, piece.begin(), [&](Narrow value) { return widen(value); });
    sum = checksum({reinterpret_cast<const char*>(piece.data()), count * sizeof(Wide)}, sum);
    left = left.subspan(count);
  }
  return sum;
}

}  // namespace

uint32_t checksum(std::string_view bytes, uint32_t before) {
  // A run sums all its data before step 1, which zlib does several times slower. A null pointer would start afresh.
  return bytes.empty() ? before : libdeflate_crc32(before, bytes.data(), bytes.size());
}

uint32_t checksum(const Tensor& array, uint32_t before) {
  // The sum is that of a storage type's values widened, however a file holds them.
  if (array.dtype() == DType::bfloat16) return widened_checksum<uint16_t, float>(array, half::from_bfloat16, before);
  if (array.dtype() == DType::int8) return widened_checksum<int8_t, int32_t>(array, std::identity(), before);
  const Tensor stored = detail::widened(array);
  return checksum(std::string_view(detail::elements_of<char>(stored), stored.spec().bytes()), before);
}

}  // namespace lamina::io
