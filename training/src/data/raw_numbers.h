#pragma once

#include <lamina/training/model.h>

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// Refuses a layer that takes a table's standardized numbers for ids, or compares them with boundaries that were given
/// in the table's own units.
void require_raw_numbers_where_needed(const Model& model, const Encoding& encoding);

}  // namespace lamina::detail
