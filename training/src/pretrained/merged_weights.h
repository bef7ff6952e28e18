#pragma once

#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/quantization.h>

#include <algorithm>
#include <iterator>

namespace lamina::detail {

/// The values that `weights()` would have in floats and without LoRA: each adapter is merged into its kernel.
inline Tensors merged_weights(const Layer& layer) {
  const Variables own = variables_by_path(layer)[0].saved;
  Tensors values(own.begin(), own.end());
  if (const Quantizable* host = as_quantizable(layer)) values = host->in_floats(values);
  if (const AdapterBody* adapter = adapter_of(layer)) {
    Tensor& kernel = values.at(std::ranges::find(own, adapter->kernel) - own.begin());
    kernel = adapter->merged(kernel, adapter->a, adapter->b);
  }
  for (const Layer& sublayer : layer.layers()) {
    if (!is_adapter(sublayer)) std::ranges::copy(merged_weights(sublayer), std::back_inserter(values));
  }
  return values;
}

}  // namespace lamina::detail
