#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

struct DatasetCheckOptions {
  /// Goes before the arrays' names in errors, unless they are those of files.
  std::string prefix = {};
  /// Else it is for predicting, and has only inputs afterwards.
  bool has_targets = true;
  /// Sees the checked rows of arrays and files, in order.
  std::function<void(const Data& piece, int64_t first_row)> inspect = {};
};

/// The dataset behind a DataCheck. Arrays and files are checked whole, now. Of a reader or a map, the first row is
/// checked now, and each batch when it is read. Only the first rank goes through a streamed file.
Dataset checked_dataset(const Model& model, const Dataset& dataset, const DatasetCheckOptions& options = {});

}  // namespace lamina::detail
