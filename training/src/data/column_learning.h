#pragma once

// What a table's training rows give each column's encoding.

#include "data/table_file.h"

namespace lamina::detail {

/// Among many categories, a rarer one teaches a model little, and its name may be a person's.
inline constexpr int64_t fewest_rows_of_category = 5;

/// Saves how the training file writes its numbers and dates. A column that leaves that open takes it from the others.
void learn_spellings(Encoding& encoding, const std::vector<TableColumn>& features,
                     const std::vector<TableColumn>& targets);

/// The statistics or the categories of an input. Some of the `rows` must have a value.
void learn_feature(ColumnEncoding& encoding, const TableColumn& column, const Ints& rows, const Source& source,
                   std::vector<std::string>& notes);

/// Notes a numeric target that varies so little for its size that float32 loses a noticeable share of that. A new run
/// is refused with this note, but only once its loss shows that the numbers are no classes.
void note_rounded_target(const TableColumn& column, const Ints& rows, const Source& source,
                         std::vector<std::string>& notes);
bool is_rounding_note(const std::string& note);

void learn_classes(ColumnEncoding& encoding, const TableColumn& column, const Ints& rows, const Source& source,
                   std::vector<std::string>& notes);

}  // namespace lamina::detail
