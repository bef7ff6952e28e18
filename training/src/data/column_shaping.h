#pragma once

// What a source's `robust`, `bins`, `calendar` and `weigh_columns` add to the encoding of a table's inputs.

#include "data/table_file.h"

namespace lamina::detail {

/// Refuses those options where they cannot apply.
void check_shaping(const Source& source);

/// Comes after `learn_feature` and `learn_classes`, with the training rows.
void shape_features(Encoding& encoding, const std::vector<TableColumn>& features,
                    const std::vector<TableColumn>& targets, const Ints& rows);

}  // namespace lamina::detail
