#pragma once

#include <lamina/graph/internal/serving.h>
#include <lamina/training/predictor.h>

namespace lamina::detail {

/// What all streams of a predictor share.
struct ServedModel {
  FrozenGraph graph;
  std::vector<std::string> input_names;
  /// The inputs that have a stream's steps.
  Ints sequences = {};
  std::optional<StepLimit> limit = {};
};

ServedModel served_model(const Network& model, const PredictorOptions& options);

}  // namespace lamina::detail
