#pragma once

#include <lamina/layers/layer.h>

#include <unordered_map>

namespace lamina::detail {

/// Adds up the calls of a network that a config describes, before any is traced: with Reuse in nested models, a few
/// lines can stand for billions of them. docs/reference/limits.md states the limits.
class NetworkExtent {
 public:
  /// Refuses the call that passes a limit.
  void add_call(const Layer& layer, const Location& where);

 private:
  struct Extent {
    int64_t calls = 0;
    /// How deeply models and wrappers are nested in each other.
    int depth = 0;
  };
  Extent extent_of(const Layer& layer);

  std::unordered_map<const LayerBase*, Extent> known_;
  int64_t calls_ = 0;
};

}  // namespace lamina::detail
