#include "containers/checksum.h"

#include <lamina/graph/internal/ir.h>
#include <libdeflate.h>

namespace lamina::io {

uint32_t checksum(std::string_view bytes, uint32_t before) {
  // A run sums all its data before step 1, which zlib does several times slower. A null pointer would start afresh.
  return bytes.empty() ? before : libdeflate_crc32(before, bytes.data(), bytes.size());
}

uint32_t checksum(const Tensor& array, uint32_t before) {
  // Files hold a storage type's values widened.
  const Tensor stored = detail::widened(array);
  return checksum(std::string_view(detail::elements_of<char>(stored), stored.spec().bytes()), before);
}

}  // namespace lamina::io
