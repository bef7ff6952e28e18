#pragma once

// The Rescaling layer that takes an output from standard deviations back to its target's own unit. It is known by its
// name, which a file keeps also when Keras saves it again.

#include <lamina/layers/network.h>

namespace lamina::detail {

/// One number for each column of the output, or none.
struct TargetScale {
  std::vector<double> scale = {}, offset = {};
};

/// Both look into nested models.
TargetScale target_scale_of(const Network& network, size_t output);
std::optional<Layer> last_layer_of(const Network& network, size_t output);

/// Adds, replaces or removes the layer after this output, in place. The output keeps its name.
void set_target_scale(const Network& network, size_t output, const TargetScale& scale);

/// The name of the output that a layer of this name gives.
std::string without_target_scale(std::string layer_name);

}  // namespace lamina::detail
