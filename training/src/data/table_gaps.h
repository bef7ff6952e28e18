#pragma once

#include "data/table_file.h"

namespace lamina::detail {

/// By a table's rows, which cannot be used.
struct Gaps {
  /// A row whose missing features are filled in does not lack them.
  std::vector<bool> lacks_feature, lacks_target;
};

/// Refuses missing values, or notes what becomes of them, as the encoding's `missing` says.
Gaps find_gaps(const io::Table& table, const std::vector<TableColumn>& features,
               const std::vector<TableColumn>& targets, const Encoding& encoding, Purpose purpose,
               std::vector<std::string>& notes);

}  // namespace lamina::detail
