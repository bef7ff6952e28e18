#include <lamina/layers/pooling.h>

#include <numeric>

#include "built_in/spatial.h"

namespace lamina {
namespace {

template <Tensor (*Pool)(const Tensor&, const ops::PoolOptions&)>
struct PoolingBody : detail::SpatialBody<PoolingOptions> {
  ops::PoolOptions window;

  void set_up() override {
    spell_out(options.pool_size, "pool_size");
    IntList strides = options.strides.value_or(options.pool_size);
    spell_out(strides, "strides");
    options.strides = strides;
    window = {options.pool_size, strides, detail::padding_named(options.padding)};
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    detail::require_space_axes(x.shape(), rank);
    const Tensor y = Pool(detail::to_channels_last(x, options.data_format), window);
    return detail::from_channels_last(y, options.data_format);
  }
};

struct GlobalPoolingBody : detail::SpatialBody<GlobalPoolingOptions> {
  ops::ReduceOptions over_space(const Tensor& x) const {
    detail::require_space_axes(x.shape(), rank);
    Ints axes(rank);
    std::iota(axes.begin(), axes.end(), detail::first_space_axis(options.data_format));
    return {.axis = axes, .keepdims = options.keepdims};
  }
};

struct GlobalMaxBody : GlobalPoolingBody {
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return ops::max(x, over_space(x)); }
};

struct GlobalAverageBody : GlobalPoolingBody {
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const ops::ReduceOptions space = over_space(x);
    if (rank > 1 || !x.mask().defined()) return ops::mean(x, space);
    require(x.mask().rank() == 2, "it needs a mask of shape (batch, steps), got {}.", x.mask().shape());
    const Tensor mask = ops::expand_dims(x.mask(), detail::channel_axis(options.data_format));
    // A row without steps, such as a text without words, gets zeros.
    return ops::sum(ops::where(mask, x, 0), space) / ops::maximum(ops::sum(ops::cast(mask, x.dtype()), space), 1);
  }
};

using MaxPooling1DBody = detail::OfRank<PoolingBody<ops::max_pool>, "MaxPooling1D", 1>;
using MaxPooling2DBody = detail::OfRank<PoolingBody<ops::max_pool>, "MaxPooling2D", 2>;
using MaxPooling3DBody = detail::OfRank<PoolingBody<ops::max_pool>, "MaxPooling3D", 3>;
using AveragePooling1DBody = detail::OfRank<PoolingBody<ops::average_pool>, "AveragePooling1D", 1>;
using AveragePooling2DBody = detail::OfRank<PoolingBody<ops::average_pool>, "AveragePooling2D", 2>;
using AveragePooling3DBody = detail::OfRank<PoolingBody<ops::average_pool>, "AveragePooling3D", 3>;
using GlobalMaxPooling1DBody = detail::OfRank<GlobalMaxBody, "GlobalMaxPooling1D", 1>;
using GlobalMaxPooling2DBody = detail::OfRank<GlobalMaxBody, "GlobalMaxPooling2D", 2>;
using GlobalMaxPooling3DBody = detail::OfRank<GlobalMaxBody, "GlobalMaxPooling3D", 3>;
using GlobalAveragePooling1DBody = detail::OfRank<GlobalAverageBody, "GlobalAveragePooling1D", 1>;
using GlobalAveragePooling2DBody = detail::OfRank<GlobalAverageBody, "GlobalAveragePooling2D", 2>;
using GlobalAveragePooling3DBody = detail::OfRank<GlobalAverageBody, "GlobalAveragePooling3D", 3>;

}  // namespace

MaxPooling1D::MaxPooling1D(PoolingOptions options)
    : Layer(detail::make_built_in<MaxPooling1DBody>(std::move(options))) {}
MaxPooling2D::MaxPooling2D(PoolingOptions options)
    : Layer(detail::make_built_in<MaxPooling2DBody>(std::move(options))) {}
MaxPooling3D::MaxPooling3D(PoolingOptions options)
    : Layer(detail::make_built_in<MaxPooling3DBody>(std::move(options))) {}
AveragePooling1D::AveragePooling1D(PoolingOptions options)
    : Layer(detail::make_built_in<AveragePooling1DBody>(std::move(options))) {}
AveragePooling2D::AveragePooling2D(PoolingOptions options)
    : Layer(detail::make_built_in<AveragePooling2DBody>(std::move(options))) {}
AveragePooling3D::AveragePooling3D(PoolingOptions options)
    : Layer(detail::make_built_in<AveragePooling3DBody>(std::move(options))) {}
GlobalMaxPooling1D::GlobalMaxPooling1D(GlobalPoolingOptions options)
    : Layer(detail::make_built_in<GlobalMaxPooling1DBody>(std::move(options))) {}
GlobalMaxPooling2D::GlobalMaxPooling2D(GlobalPoolingOptions options)
    : Layer(detail::make_built_in<GlobalMaxPooling2DBody>(std::move(options))) {}
GlobalMaxPooling3D::GlobalMaxPooling3D(GlobalPoolingOptions options)
    : Layer(detail::make_built_in<GlobalMaxPooling3DBody>(std::move(options))) {}
GlobalAveragePooling1D::GlobalAveragePooling1D(GlobalPoolingOptions options)
    : Layer(detail::make_built_in<GlobalAveragePooling1DBody>(std::move(options))) {}
GlobalAveragePooling2D::GlobalAveragePooling2D(GlobalPoolingOptions options)
    : Layer(detail::make_built_in<GlobalAveragePooling2DBody>(std::move(options))) {}
GlobalAveragePooling3D::GlobalAveragePooling3D(GlobalPoolingOptions options)
    : Layer(detail::make_built_in<GlobalAveragePooling3DBody>(std::move(options))) {}

void detail::add_pooling_layers(Registry<Layer>& registry) {
  add_layers<MaxPooling1DBody, MaxPooling2DBody, MaxPooling3DBody, AveragePooling1DBody, AveragePooling2DBody,
             AveragePooling3DBody, GlobalMaxPooling1DBody, GlobalMaxPooling2DBody, GlobalMaxPooling3DBody,
             GlobalAveragePooling1DBody, GlobalAveragePooling2DBody, GlobalAveragePooling3DBody>(registry);
  for (const int rank : {1, 2, 3}) {
    for (const char* scope : {"", "Global"}) {
      registry.add_alias(format_text("{}MaxPool{}D", scope, rank), format_text("{}MaxPooling{}D", scope, rank));
      registry.add_alias(format_text("{}AvgPool{}D", scope, rank), format_text("{}AveragePooling{}D", scope, rank));
    }
  }
}

}  // namespace lamina
