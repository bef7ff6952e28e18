#pragma once

#include <lamina/layers/network.h>

#include <map>

namespace lamina::detail {

/// Which layers with weights come first after the places where data gets its meaning, and which come last. Nested
/// models are seen through.
struct WeightFlow {
  explicit WeightFlow(const Network& model);

  /// Those that an input reaches with no other weights in between.
  std::vector<Layer> first;
  /// The same for the numbers of each lookup layer, by its body.
  std::map<const LayerBase*, std::vector<Layer>> after_lookup;
  /// Those that reach an output so.
  std::vector<Layer> last;
};

}  // namespace lamina::detail
