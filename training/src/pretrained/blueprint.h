#pragma once

// A published model's layers without their values, and where each value is stored.

#include <lamina/training/model.h>

#include "pretrained/family.h"

namespace lamina::detail {

inline constexpr auto classifier_name = "classifier";

/// What a checkpoint's head predicts.
struct Task {
  enum class Kind : uint8_t { single_label, multi_label, regression };

  Kind kind = Kind::single_label;
  int units = 0;
  /// One for each unit, or none.
  std::vector<std::string> labels = {};
  bool is_for_each_token = false;
};

struct Blueprint {
  Family family;
  /// Its large weights are placeholders, and its small ones are as a new layer's.
  Model model;
  /// The same with all layers at which it can be cut. A language model's features are not on the way to its logits.
  Model whole;
  /// Nothing for a base alone.
  std::optional<Task> task;
  /// It is a language model, which has no `task`.
  bool gives_logits;
};

/// Builds the model that the JSON files describe, with its encoding. `net` then has the bindings.
Blueprint assemble(Assembly& net);

/// The loss and the metric that go with the task, without an optimizer.
CompileOptions scoring_of(const Task& task);

}  // namespace lamina::detail
