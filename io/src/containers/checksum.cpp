#include "containers/checksum.h"

#include <lamina/graph/internal/ir.h>
#include <libdeflate.h>

#include <algorithm>
#include <array>

namespace lamina::io {
namespace {

/// Widens each value to 32 bits, and shifts those left. It works in pieces, since a model's largest table would take
/// two or four times its memory.
template <class Narrow, int Shift>
uint32_t widened_checksum(const Tensor& array, uint32_t sum) {
  // g++ -O2 vectorizes only a loop of a fixed length, over arrays that cannot overlap.
  constexpr size_t piece_size = 1 << 11;
  std::array<Narrow, piece_size> narrow = {};
  std::array<uint32_t, piece_size> wide = {};
  std::span<const Narrow> left(detail::elements_of<Narrow>(array), array.spec().bytes() / sizeof(Narrow));
  while (!left.empty()) {
    const size_t count = std::min(left.size(), piece_size);
    std::copy_n(left.data(), count, narrow.data());
    for (size_t i = 0; i < piece_size; ++i) wide[i] = static_cast<uint32_t>(int32_t{narrow[i]}) << Shift;
    sum = checksum({reinterpret_cast<const char*>(wide.data()), count * sizeof(uint32_t)}, sum);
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
  if (array.dtype() == DType::bfloat16) return widened_checksum<uint16_t, 16>(array, before);
  if (array.dtype() == DType::int8) return widened_checksum<int8_t, 0>(array, before);
  const Tensor stored = detail::widened(array);
  return checksum(std::string_view(detail::elements_of<char>(stored), stored.spec().bytes()), before);
}

}  // namespace lamina::io
