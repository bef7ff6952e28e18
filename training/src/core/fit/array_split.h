#pragma once

// The validation rows of arrays, and the rows that a model has trained on.

#include <lamina/training/model.h>

#include "core/base/advice.h"
#include "core/datasets/splits.h"
#include "core/losses/output_losses.h"

namespace lamina::detail {

struct SplitData {
  Dataset train, validation;
};

/// Each part keeps the data's order. `loss` is the first output's, and tells whether its targets are classes.
SplitData split_dataset(const Dataset& data, const SplitRule& rule, const std::optional<Loss>& loss, Advice& advice);

/// Like `split_dataset`, with a note of the classes that training is left without.
SplitData split_for(const Dataset& data, const SplitRule& rule, const OutputLosses& losses, Advice& advice);

/// Notes the classes that only the validation rows have. `class_names` has a list for each output, or none.
void note_absent_classes(const SplitData& split, const OutputLosses& losses, Advice& advice,
                         const std::vector<std::vector<std::string>>& class_names = {});

/// A checksum of each row's inputs. It is empty for rows that may differ at each reading.
Fingerprints row_fingerprints(const Dataset& data);
/// Adds the data's rows to the model's provenance. The rows of a user's reader or map are not known.
void remember_trained_rows(const Model& model, const Dataset& data);

}  // namespace lamina::detail
