#include <lamina/graph/conv_ops.h>
#include <lamina/layers/convolution.h>

#include <algorithm>

#include "built_in/spatial.h"
#include "core/lora.h"

namespace lamina {
namespace {

/// activation(convolve(x) + bias), in either data format.
template <class LayerOptions>
struct AnyConvBody : detail::SpatialBody<LayerOptions> {
  using detail::SpatialBody<LayerOptions>::options;
  Variable bias;

  /// Returns the number of output channels.
  virtual int64_t add_kernels(int64_t channels) = 0;
  /// With channels last.
  virtual Tensor convolve(const Tensor& x) const = 0;

  void set_up() override {
    this->spell_out(options.kernel_size, "kernel_size");
    this->spell_out(options.strides, "strides");
    this->spell_out(options.dilation_rate, "dilation_rate");
  }

  void build(const Shape& input) final {
    detail::require_space_axes(input, this->rank);
    const int64_t filters = add_kernels(this->fix_input_axis(input, detail::channel_axis(options.data_format)));
    if (!options.use_bias) return;
    bias = add("bias", {filters}, options.bias_initializer, options.bias_regularizer, options.bias_constraint);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) final {
    detail::require_space_axes(x.shape(), this->rank);
    const Tensor y = convolve(detail::to_channels_last(x, options.data_format));
    return options.activation(detail::from_channels_last(options.use_bias ? y + bias : y, options.data_format));
  }

  Variable add(const char* name, const Shape& shape, const Initializer& initializer, const Regularizer& regularizer,
               const Constraint& constraint) {
    return this->add_weight({.shape = shape,
                             .initializer = initializer,
                             .regularizer = regularizer,
                             .constraint = constraint,
                             .name = name});
  }

  Shape kernel_shape(int64_t rows, int64_t columns) const {
    Shape shape(options.kernel_size.begin(), options.kernel_size.end());
    shape.insert(shape.end(), {rows, columns});
    return shape;
  }

  ops::ConvOptions window() const {
    return {options.strides, detail::padding_named(options.padding), options.dilation_rate};
  }

  void refuse_strides_with_dilation() const {
    const Ints ones(this->rank, 1);
    require(options.strides == ones || options.dilation_rate == ones,
            "{} cannot have both strides and a dilation_rate above 1; Keras could not open it.", this->own_class);
  }

  /// `kernel` is (sizes…, channels, multiplier).
  Tensor convolve_depthwise(const Tensor& x, const Tensor& kernel) const {
    const Shape& shape = kernel.shape();
    return ops::conv(x, ops::reshape(kernel, kernel_shape(1, shape.end()[-2] * shape.back())), window());
  }
};

struct ConvBody : detail::WithLora<AnyConvBody<ConvOptions>> {
  void set_up() override {
    AnyConvBody::set_up();
    require(options.padding != "causal" || rank == 1, "{}'s 'padding' cannot be causal; only Conv1D's can.", own_class);
    require(options.filters % options.groups == 0, "{}'s {} filters do not divide into {} groups.", own_class,
            options.filters, options.groups);
    refuse_strides_with_dilation();
  }

  int64_t add_kernels(int64_t channels) override {
    require(channels % options.groups == 0, "its input's {} channels do not divide into {} groups.", channels,
            options.groups);
    kernel = add("kernel", kernel_shape(channels / options.groups, options.filters), options.kernel_initializer,
                 options.kernel_regularizer, options.kernel_constraint);
    build_adapter(options.kernel_constraint);
    return options.filters;
  }

  Tensor convolve_with(const Tensor& x, const Tensor& filters) const {
    if (options.padding == "causal") return ops::causal_conv(x, filters, {options.strides, options.dilation_rate});
    return ops::conv(x, filters, window());
  }

  Tensor convolve(const Tensor& x) const override {
    const detail::AdapterBody* lora = adapter();
    if (lora == nullptr) return convolve_with(x, kernel);
    // Every group goes through all of `a`, and then through its own columns of `b`.
    const Tensor reduced = convolve_with(x, ops::concatenate(Tensors(options.groups, lora->a), -1));
    Shape pointwise(rank, 1);
    pointwise.insert(pointwise.end(), {lora->settings.rank, options.filters});
    return convolve_with(x, kernel) + ops::conv(reduced * lora->scale(), ops::reshape(lora->b, pointwise));
  }
};

struct ConvTransposeBody : AnyConvBody<ConvTransposeOptions> {
  Variable kernel;

  void set_up() override {
    AnyConvBody::set_up();
    refuse_strides_with_dilation();
    if (!options.output_padding) return;
    IntList& extra = *options.output_padding;
    spell_out(extra, "output_padding");
    require(std::equal(extra.begin(), extra.end(), options.strides.begin(), std::less()),
            "{}'s 'output_padding' must be less than its strides [{}], got [{}].", own_class, options.strides, extra);
  }

  int64_t add_kernels(int64_t channels) override {
    kernel = add("kernel", kernel_shape(options.filters, channels), options.kernel_initializer,
                 options.kernel_regularizer, options.kernel_constraint);
    return options.filters;
  }

  Tensor convolve(const Tensor& x) const override {
    return ops::conv_transpose(x, kernel,
                               {options.strides, detail::padding_named(options.padding),
                                options.output_padding.value_or(IntList()), options.dilation_rate});
  }
};

struct DepthwiseConvBody : AnyConvBody<DepthwiseConvOptions> {
  Variable kernel;

  int64_t add_kernels(int64_t channels) override {
    kernel = add("kernel", kernel_shape(channels, options.depth_multiplier), options.depthwise_initializer,
                 options.depthwise_regularizer, options.depthwise_constraint);
    return channels * options.depth_multiplier;
  }

  Tensor convolve(const Tensor& x) const override { return convolve_depthwise(x, kernel); }
};

struct SeparableConvBody : AnyConvBody<SeparableConvOptions> {
  Variable depthwise, pointwise;

  int64_t add_kernels(int64_t channels) override {
    depthwise = add("depthwise_kernel", kernel_shape(channels, options.depth_multiplier), options.depthwise_initializer,
                    options.depthwise_regularizer, options.depthwise_constraint);
    Shape shape(rank, 1);
    shape.insert(shape.end(), {channels * options.depth_multiplier, options.filters});
    pointwise = add("pointwise_kernel", shape, options.pointwise_initializer, options.pointwise_regularizer,
                    options.pointwise_constraint);
    return options.filters;
  }

  Tensor convolve(const Tensor& x) const override { return ops::conv(convolve_depthwise(x, depthwise), pointwise); }
};

using Conv1DBody = detail::OfRank<ConvBody, "Conv1D", 1>;
using Conv2DBody = detail::OfRank<ConvBody, "Conv2D", 2>;
using Conv3DBody = detail::OfRank<ConvBody, "Conv3D", 3>;
using Conv1DTransposeBody = detail::OfRank<ConvTransposeBody, "Conv1DTranspose", 1>;
using Conv2DTransposeBody = detail::OfRank<ConvTransposeBody, "Conv2DTranspose", 2>;
using Conv3DTransposeBody = detail::OfRank<ConvTransposeBody, "Conv3DTranspose", 3>;
using DepthwiseConv1DBody = detail::OfRank<DepthwiseConvBody, "DepthwiseConv1D", 1>;
using DepthwiseConv2DBody = detail::OfRank<DepthwiseConvBody, "DepthwiseConv2D", 2>;
using SeparableConv1DBody = detail::OfRank<SeparableConvBody, "SeparableConv1D", 1>;
using SeparableConv2DBody = detail::OfRank<SeparableConvBody, "SeparableConv2D", 2>;

void without_causal(detail::ArgumentList& arguments) {
  std::erase(std::ranges::find(arguments, "padding", &detail::Argument::name)->rules.at(0).choices, "causal");
}

}  // namespace

Config ConvTransposeOptions::unsupported() { return Config::map({{"groups", 1}}); }

Conv1D::Conv1D(ConvOptions options) : Layer(detail::make_built_in<Conv1DBody>(std::move(options))) {}
Conv2D::Conv2D(ConvOptions options) : Layer(detail::make_built_in<Conv2DBody>(std::move(options))) {}
Conv3D::Conv3D(ConvOptions options) : Layer(detail::make_built_in<Conv3DBody>(std::move(options))) {}
Conv1DTranspose::Conv1DTranspose(ConvTransposeOptions options)
    : Layer(detail::make_built_in<Conv1DTransposeBody>(std::move(options))) {}
Conv2DTranspose::Conv2DTranspose(ConvTransposeOptions options)
    : Layer(detail::make_built_in<Conv2DTransposeBody>(std::move(options))) {}
Conv3DTranspose::Conv3DTranspose(ConvTransposeOptions options)
    : Layer(detail::make_built_in<Conv3DTransposeBody>(std::move(options))) {}
DepthwiseConv1D::DepthwiseConv1D(DepthwiseConvOptions options)
    : Layer(detail::make_built_in<DepthwiseConv1DBody>(std::move(options))) {}
DepthwiseConv2D::DepthwiseConv2D(DepthwiseConvOptions options)
    : Layer(detail::make_built_in<DepthwiseConv2DBody>(std::move(options))) {}
SeparableConv1D::SeparableConv1D(SeparableConvOptions options)
    : Layer(detail::make_built_in<SeparableConv1DBody>(std::move(options))) {}
SeparableConv2D::SeparableConv2D(SeparableConvOptions options)
    : Layer(detail::make_built_in<SeparableConv2DBody>(std::move(options))) {}

void detail::add_convolution_layers(Registry<Layer>& registry) {
  add_narrowed_layer<Conv2DBody, without_causal>(registry);
  add_narrowed_layer<Conv3DBody, without_causal>(registry);
  add_layers<Conv1DBody, Conv1DTransposeBody, Conv2DTransposeBody, Conv3DTransposeBody, DepthwiseConv1DBody,
             DepthwiseConv2DBody, SeparableConv1DBody, SeparableConv2DBody>(registry);
  for (const char* rest : {"1D", "2D", "3D", "1DTranspose", "2DTranspose", "3DTranspose"})
    registry.add_alias(format_text("Convolution{}", rest), format_text("Conv{}", rest));
  registry.add_alias("SeparableConvolution1D", "SeparableConv1D");
  registry.add_alias("SeparableConvolution2D", "SeparableConv2D");
}

}  // namespace lamina
