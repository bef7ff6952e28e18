#pragma once

#include <lamina/layers/network.h>

#include <map>

namespace lamina::detail {

/// Which layers with weights come first after the places where data gets its meaning, and which come last. Nested
/// models are seen through.
struct WeightFlow {
  explicit WeightFlow(const Network& model);

  /// The layers that an input reaches with no other weights in between.
  std::vector<Layer> first;
  /// The layers that each lookup layer's numbers reach in that way, by its body.
  std::map<const LayerBase*, std::vector<Layer>> after_lookup;
  /// The layers that reach an output in that way.
  std::vector<Layer> last;
};

}  // namespace lamina::detail
