#include <lamina/layers/dense.h>

#include "built_in/built_in.h"
#include "core/lora.h"
#include "core/quantizable.h"

namespace lamina {
namespace {

struct DenseBody : detail::WithLora<LayerBody<DenseOptions>>, detail::Quantizable {
  static constexpr auto class_name = "Dense";
  static constexpr bool passes_mask = true;
  Variable bias;

  void build(const Shape& input) override {
    require(input.rank() >= 2, "it needs inputs of shape (batch, …, features), got {}.", input);
    kernel = add_weight({.shape = {fix_input_axis(input, -1), options.units},
                         .initializer = options.kernel_initializer,
                         .regularizer = options.kernel_regularizer,
                         .constraint = options.kernel_constraint,
                         .name = "kernel"});
    declare_kernel(kernel, 1);
    build_adapter(options.kernel_constraint);
    if (options.use_bias) {
      bias = add_weight({.shape = {options.units},
                         .initializer = options.bias_initializer,
                         .regularizer = options.bias_regularizer,
                         .constraint = options.bias_constraint,
                         .name = "bias"});
    }
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    Tensor y = product(x, kernel);
    if (const detail::AdapterBody* lora = adapter())
      y = y + ops::matmul(ops::matmul(x, lora->a) * lora->scale(), lora->b);
    return options.activation(options.use_bias ? y + bias : y);
  }
};

}  // namespace

Config DenseOptions::unsupported() { return detail::without_quantization(); }

Dense::Dense(DenseOptions options) : Layer(detail::make_built_in<DenseBody>(std::move(options))) {}

void detail::add_dense_layers(Registry<Layer>& registry) { add_layers<DenseBody>(registry); }

}  // namespace lamina
