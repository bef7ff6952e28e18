#pragma once

#include <optional>

namespace lamina::detail {

/// A second base for a callback that puts an earlier epoch's weights back when training ends.
class WeightRestorer {
 public:
  virtual ~WeightRestorer() = default;
  /// That epoch, from 0, if there is one.
  virtual std::optional<int> restored_epoch() const = 0;
};

}  // namespace lamina::detail
