#pragma once

// What `fit` makes of checked data: its validation split, class weights and epochs.

#include <lamina/training/model.h>

#include "datasets/folds.h"
#include "fit/advice.h"

namespace lamina::detail {

/// One for each output. A Trainer has none.
using OutputLosses = std::vector<std::optional<Loss>>;

/// How many rows a `validation_split` leaves for training. Refuses one that leaves a part without any.
int64_t rows_before_split(int64_t rows, double fraction);
struct AbsenceWording {
  std::string cause = "takes the last rows";
  std::string remedy = "Shuffle the data first.";
  /// For each output. A class without a name goes by its number.
  std::vector<std::vector<std::string>> class_names = {};
};
/// Those that only the validation rows have.
void note_absent_classes(const SplitData& split, const OutputLosses& losses, Advice& advice,
                         const AbsenceWording& wording = {});

/// The last `fraction` of the rows for validation. Notes classes that training is then left without.
SplitData split_off_last(const Dataset& data, double fraction, const OutputLosses& losses, Advice& advice);

inline constexpr auto no_class_named = "'class_weight' names no class that the training targets have.";

/// The data with its classes' weights as sample weights. Refuses data that has none of the classes named, unless it is
/// one part of several: `finds_class` is then set if it has one.
Dataset with_class_weights(const Dataset& data, const ClassWeight& class_weight, const OutputLosses& losses,
                           bool* finds_class = nullptr);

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
