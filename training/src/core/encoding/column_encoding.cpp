#include "core/encoding/column_encoding.h"

#include "core/encoding/column_slots.h"

namespace lamina::detail {

int64_t ColumnEncoding::width() const {
  int64_t slots = (is_category() ? 0 : 1) + std::ssize(categories) + bins_of(*this);
  for (const std::string& part : calendar) slots += calendar_part(part).width();
  return slots + (has_rare_slot ? 1 : 0) + (has_flag ? 1 : 0);
}

}  // namespace lamina::detail
