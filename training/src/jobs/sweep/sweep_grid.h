#pragma once

#include <lamina/training/sweep.h>

namespace lamina::detail {

/// The combinations of a sweep's values. The last axis changes fastest.
class SweepGrid {
 public:
  /// Refuses axes that are malformed, that repeat a value, or that would undo an earlier axis or one of `overrides`.
  SweepGrid(const std::vector<std::string>& axes, const std::vector<std::string>& overrides);

  size_t size() const { return size_; }
  /// The name and settings of a trial.
  Trial trial(size_t index) const;

 private:
  struct Axis {
    std::string key;
    std::vector<std::string> values;
  };

  std::vector<Axis> axes_;
  size_t size_ = 1;
};

}  // namespace lamina::detail
