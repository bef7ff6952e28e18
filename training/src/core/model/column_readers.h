#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// Limits how far the layers that read a table's columns are quantized. int8 gives a whole row of inputs one scale, so
/// one large cell would round the others away: those layers keep their inputs in floats. If nothing has scaled the
/// columns, the same holds for a unit's weights, and the layers stay in floats.
void limit_rounding_of_columns(const Model& model);

}  // namespace lamina::detail
