#include <lamina/layers/reshaping.h>

#include <algorithm>

#include "built_in/axes.h"
#include "built_in/built_in.h"
#include "core/most_axes.h"

namespace lamina {
namespace {

struct FlattenBody : LayerBody<FlattenOptions> {
  static constexpr auto class_name = "Flatten";

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Shape& shape = x.shape();
    require(shape.rank() > 0, "it needs inputs with a batch axis, got a scalar.");
    const Tensor ordered = options.data_format.channels_first() && shape.rank() > 1 ? ops::moveaxis(x, 1, -1) : x;
    return ops::reshape(ordered, {shape[0], Shape(shape.begin() + 1, shape.end()).elements()}).with_mask({});
  }
};

struct ReshapeBody : LayerBody<ReshapeOptions> {
  static constexpr auto class_name = "Reshape";

  void set_up() override {
    const Ints& target = options.target_shape;
    require(target.size() <= detail::most_axes, "Reshape's 'target_shape' has more axes than the limit of {}.",
            detail::most_axes);
    const bool is_valid =
        std::all_of(target.begin(), target.end(), [](int64_t length) { return length > 0 || length == -1; });
    require(is_valid && std::count(target.begin(), target.end(), -1) <= 1,
            "Reshape's 'target_shape' needs positive lengths and at most one -1, got [{}].", target);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    require(x.rank() > 0, "it needs inputs with a batch axis, got a scalar.");
    Shape shape(options.target_shape.begin(), options.target_shape.end());
    shape.insert(shape.begin(), x.shape()[0]);
    return ops::reshape(x, shape).with_mask({});
  }
};

struct PermuteBody : LayerBody<PermuteOptions> {
  static constexpr auto class_name = "Permute";

  void set_up() override {
    const Ints all = detail::other_axes(static_cast<int>(options.dims.size()) + 1, {0});
    require(std::is_permutation(all.begin(), all.end(), options.dims.begin()),
            "Permute's 'dims' needs each number from 1 to {} once, got [{}].", all.size(), options.dims);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    require(x.rank() == std::ssize(options.dims) + 1, "it needs inputs with a batch axis and {} more, got shape {}.",
            options.dims.size(), x.shape());
    return ops::transpose(x, detail::joined({0}, options.dims)).with_mask({});
  }
};

struct RepeatVectorBody : LayerBody<RepeatVectorOptions> {
  static constexpr auto class_name = "RepeatVector";

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    require(x.rank() == 2, "it needs inputs of shape (batch, features), got {}.", x.shape());
    return ops::broadcast_to(ops::expand_dims(x, 1), {x.shape()[0], options.n, x.shape()[1]});
  }
};

}  // namespace

Flatten::Flatten(FlattenOptions options) : Layer(detail::make_built_in<FlattenBody>(std::move(options))) {}
Reshape::Reshape(ReshapeOptions options) : Layer(detail::make_built_in<ReshapeBody>(std::move(options))) {}
Permute::Permute(PermuteOptions options) : Layer(detail::make_built_in<PermuteBody>(std::move(options))) {}
RepeatVector::RepeatVector(RepeatVectorOptions options)
    : Layer(detail::make_built_in<RepeatVectorBody>(std::move(options))) {}

void detail::add_reshaping_layers(Registry<Layer>& registry) {
  add_layers<FlattenBody, PermuteBody, RepeatVectorBody, ReshapeBody>(registry);
}

}  // namespace lamina
