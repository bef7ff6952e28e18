#include <lamina/layers/reshaping.h>

#include <algorithm>

#include "built_in/built_in.h"

namespace lamina {
namespace {

struct FlattenBody : LayerBody<FlattenOptions> {
  static constexpr auto class_name = "Flatten";

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Shape& shape = x.shape();
    require(shape.rank() > 0, "it needs inputs with a batch axis, got a scalar.");
    return ops::reshape(x, {shape[0], Shape(shape.begin() + 1, shape.end()).elements()});
  }
};

struct ReshapeBody : LayerBody<ReshapeOptions> {
  static constexpr auto class_name = "Reshape";

  void set_up() override {
    const Ints& target = options.target_shape;
    const bool is_valid =
        std::all_of(target.begin(), target.end(), [](int64_t length) { return length > 0 || length == -1; });
    require(is_valid && std::count(target.begin(), target.end(), -1) <= 1,
            "Reshape's 'target_shape' needs positive lengths and at most one -1, got [{}].", target);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    require(x.rank() > 0, "it needs inputs with a batch axis, got a scalar.");
    Shape shape(options.target_shape.begin(), options.target_shape.end());
    shape.insert(shape.begin(), x.shape()[0]);
    return ops::reshape(x, shape);
  }
};

}  // namespace

Config FlattenOptions::unsupported() { return Config::map({detail::channels_last_only()}); }

Flatten::Flatten(FlattenOptions options) : Layer(detail::make_built_in<FlattenBody>(std::move(options))) {}
Reshape::Reshape(ReshapeOptions options) : Layer(detail::make_built_in<ReshapeBody>(std::move(options))) {}

void detail::add_reshaping_layers(Registry<Layer>& registry) { add_layers<FlattenBody, ReshapeBody>(registry); }

}  // namespace lamina
