#pragma once

#include <lamina/layers/layer.h>

namespace lamina::test {

struct LambdaOptions {
  LAMINA_LAYER_OPTIONS()
};

struct LambdaBody : LayerBody<LambdaOptions> {
  static constexpr auto class_name = "Lambda";
  std::function<Tensor(const Tensor&)> action;
  std::vector<Layer> inner;

  using LayerBase::add_update;
  void build(const Shape& /*input*/) override {
    for (size_t i = 0; i < inner.size(); ++i) add_sublayer(format_text("inner_{}", i), inner[i]);
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return action(x); }
};

/// A layer whose call is `action`, which may call the `inner` layers.
inline Layer lambda_layer(const std::string& name, std::function<Tensor(const Tensor&)> action,
                          std::vector<Layer> inner = {}) {
  LayerOf<LambdaBody> layer({.name = name});
  layer->action = std::move(action);
  layer->inner = std::move(inner);
  return layer;
}

}  // namespace lamina::test
