#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

struct DatasetCheckOptions {
  /// Goes before the arrays' names in errors, unless they are those of files.
  std::string prefix = {};
  /// A dataset without targets is for predicting, and has only inputs afterwards.
  bool has_targets = true;
};

/// The dataset behind a DataCheck and a ValueCheck. Arrays and files are checked whole, now. Of a reader or a map, the
/// first row is checked now, and each batch when it is read. Only the first rank goes through a streamed file. In a new
/// run, this also refuses a model that cannot learn.
Dataset checked_dataset(const Model& model, const Dataset& dataset, const DatasetCheckOptions& options = {});

}  // namespace lamina::detail
