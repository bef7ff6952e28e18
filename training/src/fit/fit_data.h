#pragma once

// What `fit` makes of checked data: its parts and its epochs.

#include <lamina/training/model.h>

#include "datasets/splits.h"
#include "fit/advice.h"

namespace lamina::detail {

/// One for each output. A Trainer has none.
using OutputLosses = std::vector<std::optional<Loss>>;

/// Those of no loss for an output without one.
const Loss::Traits& traits_of(const OutputLosses& losses, size_t output);
/// The length of the last axis, if the targets have one besides their rows.
int64_t target_width(const Tensor& targets);

/// `shuffle` is the option of `fit`. As in Keras, a dataset that has batches is taken as it is.
bool is_shuffled(const Dataset& data, bool shuffle);

/// Checked, split and weighted.
struct FitData {
  Dataset train;
  std::optional<Dataset> validation = {};
};

/// The batches of one epoch. With `steps_per_epoch`, each epoch goes on where the last one stopped, and ends early
/// where the data does, as in Keras.
struct EpochBatches {
  EpochBatches(int epoch, int64_t batches, std::optional<int> steps_per_epoch);

  /// How often all rows were seen before.
  int pass;
  int64_t first, count;
};

}  // namespace lamina::detail
