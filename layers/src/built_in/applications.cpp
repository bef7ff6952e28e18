// The layers that only the files of keras.applications hold.

#include "built_in/applications.h"

#include "core/model_entries.h"

namespace lamina {
namespace {

struct LayerScaleOptions {
  LAMINA_LAYER_OPTIONS(  //
      (double, init_values, 1, "The first value of each channel's learned factor."),
      (int, projection_dim, {}, required, positive, "The number of channels, each with its own factor."))
};

struct LayerScaleBody : LayerBody<LayerScaleOptions> {
  static constexpr auto class_name = "LayerScale";
  Variable gamma;

  void build(const Shape& /*input*/) override {
    gamma = add_weight({.shape = {options.projection_dim},
                        .initializer = initializers::Constant({options.init_values}),
                        .name = "gamma"});
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x * gamma; }
};

struct StochasticDepthOptions {
  LAMINA_LAYER_OPTIONS((double, drop_path_rate, 0, fraction,
                        "The share of samples whose values are all zeroed in training."))
};

/// Drops whole rows in training.
struct StochasticDepthBody : LayerBody<StochasticDepthOptions> {
  static constexpr auto class_name = "StochasticDepth";
  std::optional<SeedGenerator> seeds;

  void build(const Shape& /*input*/) override { seeds = add_seed_generator(); }
  Tensor call(const Tensor& x, const CallArgs& args) override {
    if (!args.training) return x;
    Shape rows(x.shape().size(), 1);
    rows.at(0) = x.shape()[0];
    return x * random::dropout(ops::ones(rows, x.dtype()), options.drop_path_rate, *seeds);
  }
};

template <class Body>
Layer make_convnext_layer(const Config& arguments) {
  return detail::make_layer<Body>(read_options<typename Body::Options>(arguments, Body::class_name),
                                  "src.applications.convnext");
}

}  // namespace

std::vector<detail::ClassInfo> detail::application_layer_classes() {
  return {{.name = LayerScaleBody::class_name, .arguments = arguments_of<LayerScaleOptions>()},
          {.name = StochasticDepthBody::class_name, .arguments = arguments_of<StochasticDepthOptions>()}};
}

std::optional<Layer> detail::make_application_layer(const std::string& class_name, const Config& arguments) {
  if (class_name == LayerScaleBody::class_name) return make_convnext_layer<LayerScaleBody>(arguments);
  if (class_name == StochasticDepthBody::class_name) return make_convnext_layer<StochasticDepthBody>(arguments);
  return {};
}

}  // namespace lamina
