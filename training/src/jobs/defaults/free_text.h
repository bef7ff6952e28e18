#pragma once

// Columns of free text in a table, whose words tell more than their one-hot categories would.

#include "data/samples.h"

namespace lamina::detail {

/// A table's inputs, by what they hold.
struct InputColumns {
  Names texts;
  /// Whether there are numbers, dates or categories too.
  bool has_others = false;
  /// Those that are no input, although the source does not drop them.
  Names left_out;
};

/// The source's own `text` if it has any, and else the columns of free text among its features.
InputColumns input_columns(const Source& source);

/// The arguments of a TextVectorization for these texts. Its vocabulary has no rare token, which would teach a model
/// little, and may be a person's name.
Config vectorization_for(const std::vector<std::string>& texts);

}  // namespace lamina::detail
