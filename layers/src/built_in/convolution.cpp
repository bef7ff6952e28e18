#include <lamina/layers/convolution.h>

#include "built_in/built_in.h"

namespace lamina {
namespace {

struct Conv2DBody : LayerBody<ConvOptions> {
  static constexpr auto class_name = "Conv2D";
  static constexpr int rank = 2;
  Variable kernel, bias;

  void set_up() override {
    detail::spell_out(options.kernel_size, rank, class_name, "kernel_size");
    detail::spell_out(options.strides, rank, class_name, "strides");
    detail::spell_out(options.dilation_rate, rank, class_name, "dilation_rate");
    require(options.filters % options.groups == 0, "{}'s {} filters do not divide into {} groups.", class_name,
            options.filters, options.groups);
    const Ints ones(rank, 1);
    require(options.strides == ones || options.dilation_rate == ones,
            "{} cannot have both strides and a dilation_rate above 1; Keras could not open it.", class_name);
  }

  void build(const Shape& input) override {
    detail::require_space_axes(input, rank);
    const int64_t channels = fix_input_axis(input, -1);
    require(channels % options.groups == 0, "its input's {} channels do not divide into {} groups.", channels,
            options.groups);
    Shape shape(options.kernel_size.begin(), options.kernel_size.end());
    shape.insert(shape.end(), {channels / options.groups, options.filters});
    kernel = add_weight({.shape = shape, .initializer = options.kernel_initializer, .name = "kernel"});
    if (options.use_bias)
      bias = add_weight({.shape = {options.filters}, .initializer = options.bias_initializer, .name = "bias"});
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const Tensor y =
        ops::conv(x, kernel, {options.strides, detail::padding_named(options.padding), options.dilation_rate});
    return options.activation(options.use_bias ? y + bias : y);
  }
};

}  // namespace

Config ConvOptions::unsupported() {
  return detail::without_penalties({"kernel", "bias"}, {{"activity_regularizer", nullptr},
                                                        {"lora_rank", nullptr},
                                                        {"lora_alpha", nullptr},
                                                        detail::channels_last_only()});
}

Conv2D::Conv2D(ConvOptions options) : Layer(detail::make_built_in<Conv2DBody>(std::move(options))) {}

void detail::add_convolution_layers(Registry<Layer>& registry) { add_layers<Conv2DBody>(registry); }

}  // namespace lamina
