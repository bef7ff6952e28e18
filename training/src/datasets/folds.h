#pragma once

#include <lamina/training/dataset.h>

namespace lamina::detail {

/// One of the parts into which cross-validation deals the rows.
struct Fold {
  int index, count;
};

struct SplitData {
  Dataset train, validation;
};

/// The fold's rows for validation and the others for training, each in the data's order. Which rows a fold gets looks
/// random, but depends only on the numbers of rows and folds, so all trials are scored on the same ones.
SplitData split_at_fold(const Dataset& data, const Fold& fold);

}  // namespace lamina::detail
