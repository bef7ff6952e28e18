#pragma once

#include <lamina/layers/internal/core.h>

#include <algorithm>

namespace lamina::detail {

/// The values that `weights()` would have without LoRA: each adapter is merged into its kernel.
inline Tensors merged_weights(const Layer& layer) {
  Variables weights = layer.weights();
  std::vector<const AdapterBody*> adapters;
  for (const LayerVariables& each : variables_by_path(layer)) {
    const AdapterBody* adapter = adapter_of(each.layer);
    if (adapter == nullptr) continue;
    adapters.push_back(adapter);
    std::erase_if(weights, [&](const Variable& weight) { return weight == adapter->a || weight == adapter->b; });
  }
  Tensors values;
  for (const Variable& weight : weights) {
    const auto own = std::ranges::find(adapters, weight, &AdapterBody::kernel);
    values.push_back(own != adapters.end() ? (*own)->merged(weight, (*own)->a, (*own)->b) : weight.read());
  }
  return values;
}

}  // namespace lamina::detail
