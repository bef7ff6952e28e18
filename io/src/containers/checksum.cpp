#include "containers/checksum.h"

#include <lamina/graph/internal/ir.h>
#include <zlib.h>

namespace lamina::io {

uint32_t checksum(std::string_view bytes, uint32_t before) {
  // zlib starts afresh when it is given a null pointer.
  return bytes.empty() ? before : crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint32_t checksum(const Tensor& array, uint32_t before) {
  return checksum(std::string_view(detail::elements_of<char>(array), array.spec().bytes()), before);
}

}  // namespace lamina::io
