#pragma once

#include <lamina/training/model.h>

#include "core/datasets/dataset_state.h"

namespace lamina::detail {

/// Refuses NaN, infinities and no-data markers, whose squares overflow, where they would reach an output or a loss. A
/// new run's binary cross-entropy also needs its targets to be from 0 to 1. What the model or the loss masks is fine.
class ValueCheck {
 public:
  /// Only the rows that `data` has selected of its source count.
  ValueCheck(const Model& model, const DatasetState& data);

  /// `values` is what a DataCheck has made of `names`. Any thread may call it.
  void operator()(const NamedData& names, const Data& values) const;

 private:
  class State;
  /// Null for a resumed run.
  std::shared_ptr<const State> state_;
};

}  // namespace lamina::detail
