#include <lamina/layers/pooling.h>

#include "built_in/built_in.h"

namespace lamina {
namespace {

constexpr int rank = 2;

struct PoolingBody : LayerBody<PoolingOptions> {
  ops::PoolOptions window;

  void set_up_window(const char* class_name) {
    detail::spell_out(options.pool_size, rank, class_name, "pool_size");
    IntList strides = options.strides.value_or(options.pool_size);
    detail::spell_out(strides, rank, class_name, "strides");
    options.strides = strides;
    window = {options.pool_size, strides, detail::padding_named(options.padding)};
  }
  void build(const Shape& input) override { detail::require_space_axes(input, rank); }
};

struct MaxPooling2DBody : PoolingBody {
  static constexpr auto class_name = "MaxPooling2D";
  void set_up() override { set_up_window(class_name); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return ops::max_pool(x, window); }
};

struct AveragePooling2DBody : PoolingBody {
  static constexpr auto class_name = "AveragePooling2D";
  void set_up() override { set_up_window(class_name); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return ops::average_pool(x, window); }
};

struct GlobalAveragePooling2DBody : LayerBody<GlobalPoolingOptions> {
  static constexpr auto class_name = "GlobalAveragePooling2D";

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    detail::require_space_axes(x.shape(), rank);
    return ops::mean(x, {.axis = {1, 2}, .keepdims = options.keepdims});
  }
};

}  // namespace

Config PoolingOptions::unsupported() { return Config::map({detail::channels_last_only()}); }
Config GlobalPoolingOptions::unsupported() { return PoolingOptions::unsupported(); }

MaxPooling2D::MaxPooling2D(PoolingOptions options)
    : Layer(detail::make_built_in<MaxPooling2DBody>(std::move(options))) {}
AveragePooling2D::AveragePooling2D(PoolingOptions options)
    : Layer(detail::make_built_in<AveragePooling2DBody>(std::move(options))) {}
GlobalAveragePooling2D::GlobalAveragePooling2D(GlobalPoolingOptions options)
    : Layer(detail::make_built_in<GlobalAveragePooling2DBody>(std::move(options))) {}

void detail::add_pooling_layers(Registry<Layer>& registry) {
  add_layers<MaxPooling2DBody, AveragePooling2DBody, GlobalAveragePooling2DBody>(registry);
  registry.add_alias("MaxPool2D", "MaxPooling2D");
  registry.add_alias("AvgPool2D", "AveragePooling2D");
  registry.add_alias("GlobalAvgPool2D", "GlobalAveragePooling2D");
}

}  // namespace lamina
