#pragma once

// Low-rank adaptation (LoRA): a layer computes with `kernel + scale * a @ b`, and only `a` and `b` train.

#include <lamina/layers/layer.h>

namespace lamina::detail {

/// All that is needed to make an adapter again.
struct AdapterSettings {
  int rank = 0;
  double alpha = 0;
  /// `a` has this many of the kernel's first axes, and `b` has the others.
  int split = 0;
  /// The layer's own `lora_rank` describes it, so Keras makes it too when it loads the layer.
  bool is_in_config = false;
};

/// The body of the sublayer that holds a layer's adapter. Being a layer, it is frozen and thawed like any other.
struct AdapterBody : LayerBase {
  AdapterSettings settings;
  /// The kernel belongs to the adapted layer.
  Variable kernel, a, b;
  Regularizer regularizer;

  void build_many(const Specs& inputs) override;
  Config arguments() const override { return Config::map(); }

  double scale() const { return settings.alpha / settings.rank; }
  /// `kernel + scale * a @ b` for these values.
  Tensor merged(const Tensor& kernel_value, const Tensor& a_value, const Tensor& b_value) const;
};

/// The result is null if the layer has none.
const AdapterBody* adapter_of(const Layer& layer);
inline bool is_adapter(const Layer& layer) { return dynamic_cast<const AdapterBody*>(&layer.body()) != nullptr; }
/// Refuses a layer that cannot take one.
void add_adapter(const Layer& layer, const AdapterSettings& settings);

}  // namespace lamina::detail
