#include "core/encoding/column_encoding.h"

namespace lamina::detail {

int64_t ColumnEncoding::width() const {
  return (is_category() ? std::ssize(categories) : 1) + (has_rare_slot ? 1 : 0) + (has_flag ? 1 : 0);
}

}  // namespace lamina::detail
