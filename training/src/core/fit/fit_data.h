#pragma once

// What `fit` makes of checked data: its parts and its epochs.

#include <lamina/training/model.h>

namespace lamina::detail {

/// `shuffle` is the option of `fit`. As in Keras, a dataset that has batches is taken as it is.
bool is_shuffled(const Dataset& data, bool shuffle);

/// Data that is checked, split and weighted.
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

/// Refuses options that are at odds with the dataset's own.
void require_fitting(const Dataset& data, int batch_size, const Tensors& sample_weight = {});

}  // namespace lamina::detail
