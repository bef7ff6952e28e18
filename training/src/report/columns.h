#pragma once

// What became of each column of a table.

#include "core/encoding/encoding.h"

namespace lamina::detail {

struct ColumnFacts {
  /// `use` is "input", "target", "left out" or the like. `slots` counts an input's numbers in each row.
  LAMINA_OPTIONS((std::string, name, {}), (std::string, use, {}), (std::optional<int64_t>, slots, {}),
                 (std::string, encoding, {}))
};

/// Empty unless the model was trained on a table.
std::vector<ColumnFacts> columns_in(const std::optional<Encoding>& encoding);

/// Both are empty without columns.
std::string columns_text(const std::vector<ColumnFacts>& columns);
std::string columns_html(const std::vector<ColumnFacts>& columns);

}  // namespace lamina::detail
