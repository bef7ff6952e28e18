#pragma once

// The layers that a user has put after a pretrained model, seen as a head.

#include "pretrained/blueprint.h"

namespace lamina::detail {

struct NewHead {
  struct Product {
    std::string name;
    Config activation;
    Tensor kernel, bias;
  };

  /// The name of the pretrained model's result that it reads.
  std::string input;
  /// Its Dense layers in order. A target's scale is folded into the last.
  std::vector<Product> products;
  /// The names of the layers that those stand for.
  std::vector<std::string> layers;
};

/// Nothing unless just Dense layers, their activations, and layers that act only in training lead from a pretrained
/// layer to the model's one output.
std::optional<NewHead> new_head_of(const Model& model);
/// A name for each unit of the output, from the targets that the model was trained on. None if those do not fit.
std::vector<std::string> target_labels(const Model& model, int units);
/// What a last Dense with these units and this function predicts. Nothing if no head ends in that function.
std::optional<Task> task_of_last(const Model& model, int units, const Config& activation);

}  // namespace lamina::detail
