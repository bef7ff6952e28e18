#pragma once

// The numbers that an ONNX file gives the strings of its inputs.

#include <lamina/graph/internal/onnx.h>

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// The number of a string that lamina would refuse.
inline constexpr int32_t refused_string = -2;

/// Whether `predict` refuses a row that lacks an input.
bool refuses_gaps(const Encoding& encoding);

/// Each cell's slot in a column of categories, or -1 for none. ONNX compares strings byte by byte, so the table has the
/// usual spellings of each category and of a gap.
StringNumbers category_strings(const ColumnEncoding& column, const Encoding& encoding);

/// For a layer that reads whole strings. Refuses one that has no vocabulary.
StringNumbers vocabulary_strings(const Layer& reader);

}  // namespace lamina::detail
