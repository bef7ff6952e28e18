#include "text/whole_characters.h"

#include <unicode/utf8.h>

#include <cstdint>

namespace lamina::io {

std::string take_whole_characters(std::string& bytes) {
  const auto* units = reinterpret_cast<const uint8_t*>(bytes.data());
  std::string whole;
  size_t taken = 0;
  while (taken < bytes.size()) {
    size_t end = taken;
    UChar32 code = 0;
    U8_NEXT(units, end, bytes.size(), code);
    if (code < 0 && end == bytes.size() && U8_IS_LEAD(units[taken])) break;
    whole += code < 0 ? "\uFFFD" : bytes.substr(taken, end - taken);
    taken = end;
  }
  bytes.erase(0, taken);
  return whole;
}

}  // namespace lamina::io
