#pragma once

#include <lamina/training/model.h>

#include "core/datasets/dataset_state.h"

namespace lamina::detail {

/// Every check of a model's data that needs no step.
class DataCheck {
 public:
  /// Checks the number, rows and shapes of the arrays. Without `has_targets`, the data is for predicting. Builds a
  /// Sequential that has no Input.
  DataCheck(const Model& model, const NamedData& sample, bool has_targets);

  /// Checks the values of arrays like those, such as each class label, and gives them in the types that the model's
  /// steps take. Any thread may call it.
  Data operator()(const NamedData& arrays) const;

  struct Target {
    std::string name;
    DType dtype;
    /// The number of classes, for a loss that takes class labels.
    std::optional<int64_t> classes = {};
    std::optional<int> ignored_class = {};
  };

 private:
  std::vector<std::string> input_names_;
  Specs inputs_;
  std::vector<Target> targets_;
};

/// The specs of checked arrays in a batch of any size that the model takes.
Specs batch_specs(const Model& model, const Tensors& arrays);

/// Refuses another number of arrays than the model has inputs or outputs (`names`).
void require_array_count(size_t count, const std::vector<std::string>& names, const char* what, const Location& where);

}  // namespace lamina::detail
