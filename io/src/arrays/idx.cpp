// IDX, the format of MNIST: two zero bytes, a type, the rank, the lengths, the values; all big-endian.

#include "arrays/formats.h"

namespace lamina::io {
namespace {

std::optional<ElementType> idx_type(unsigned char code) {
  using Kind = ElementType::Kind;
  switch (code) {
    case 0x08: return ElementType{Kind::natural, 1, std::endian::big};
    case 0x09: return ElementType{Kind::integer, 1, std::endian::big};
    case 0x0b: return ElementType{Kind::integer, 2, std::endian::big};
    case 0x0c: return ElementType{Kind::integer, 4, std::endian::big};
    case 0x0d: return ElementType{Kind::floating, 4, std::endian::big};
    case 0x0e: return ElementType{Kind::floating, 8, std::endian::big};
    default: return {};
  }
}

}  // namespace

bool is_idx(const Magic& magic) { return magic[0] == 0 && magic[1] == 0 && idx_type(magic[2]).has_value(); }

ArrayLayout read_idx_header(const Magic& magic, ByteSource& source) {
  ArrayLayout layout = {.element = idx_type(magic[2]).value()};
  for (int axis = 0; axis < magic[3]; ++axis) {
    std::array<unsigned char, 4> digits = {};
    source.read(digits.data(), digits.size());
    int64_t length = 0;
    for (const unsigned char digit : digits) length = length * 256 + digit;
    layout.shape.emplace_back(length);
  }
  return layout;
}

}  // namespace lamina::io
