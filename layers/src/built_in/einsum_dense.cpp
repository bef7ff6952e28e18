#include <lamina/graph/network_ops.h>
#include <lamina/layers/dense.h>

#include <algorithm>

#include "built_in/built_in.h"
#include "core/layer_state.h"
#include "core/lora.h"
#include "core/quantizable.h"

namespace lamina {
namespace {

bool has(const std::string& letters, char letter) { return letters.find(letter) != std::string::npos; }

/// "input,kernel->output". An ellipsis starts both the input and the output, or ends both.
struct Equation {
  enum class Elides : uint8_t { nothing, front, back };

  explicit Equation(const std::string& text) {
    const size_t comma = text.find(','), arrow = text.find("->");
    if (arrow != std::string::npos && comma < arrow) {
      input = text.substr(0, comma);
      kernel = text.substr(comma + 1, arrow - comma - 1);
      output = text.substr(arrow + 2);
    }
    if (input.starts_with("...") && output.starts_with("...")) elides = Elides::front;
    if (input.ends_with("...") && output.ends_with("...")) elides = Elides::back;
    for (std::string* term : {&input, &output}) {
      if (elides != Elides::nothing) term->erase(elides == Elides::front ? 0 : term->size() - 3, 3);
    }
    const auto is_letters = [](const std::string& term) {
      return !term.empty() && std::all_of(term.begin(), term.end(),
                                          [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); });
    };
    require(is_letters(input) && is_letters(kernel) && is_letters(output),
            "EinsumDense's 'equation' must be like 'ab,bc->ac', '...b,bc->...c' or 'ab...,bc->ac...', got '{}'.", text);
  }

  std::string with_ellipsis(const std::string& term) const {
    return format_text("{}{}{}", elides == Elides::front ? "..." : "", term, elides == Elides::back ? "..." : "");
  }

  /// The letters of `term` that the result lacks.
  std::string summed(std::string term) const {
    std::erase_if(term, [&](char letter) { return has(output, letter); });
    return term;
  }

  std::string input, kernel, output;
  Elides elides = Elides::nothing;
};

/// The result is empty if the equation has all.
std::string unused_letter(const std::string& equation) {
  const std::string letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return letters.substr(std::min(letters.find_first_not_of(equation), letters.size()), 1);
}

/// The same initializer, told which of the kernel's axes are inputs and outputs if it scales by them.
Initializer with_fan_axes(const Initializer& initializer, const Equation& equation) {
  if (!initializer.config().is_map() || initializer.config().keys().size() != 1) return initializer;
  Config arguments = initializer.config().arguments();
  const Config *inputs = arguments.find("input_axes"), *outputs = arguments.find("output_axes");
  if (inputs == nullptr || outputs == nullptr || (!inputs->is_null() && !outputs->is_null())) return initializer;
  arguments.set("input_axes", Config::list());
  arguments.set("output_axes", Config::list());
  for (size_t axis = 0; axis < equation.kernel.size(); ++axis)
    arguments.find(has(equation.output, equation.kernel[axis]) ? "output_axes" : "input_axes")->push_back(axis);
  return Initializer::from_config(Config::map({{initializer.config().class_name(), arguments}}));
}

/// Keras's scales have the result's axes, with length 1 where the kernel has none.
detail::ScaleLayout scale_layout(const Equation& equation, const Shape& kernel, int elided) {
  detail::ScaleLayout layout;
  for (const char letter : equation.summed(equation.kernel))
    layout.order.push_back(static_cast<int64_t>(equation.kernel.find(letter)));
  layout.shared_axes = static_cast<int>(layout.order.size());
  for (const char letter : equation.output) {
    const size_t axis = equation.kernel.find(letter);
    if (axis != std::string::npos) layout.order.push_back(static_cast<int64_t>(axis));
    layout.shape.push_back(axis != std::string::npos ? kernel[axis] : Dim(1));
  }
  layout.shape.insert(equation.elides == Equation::Elides::front ? layout.shape.begin() : layout.shape.end(), elided,
                      1);
  return layout;
}

struct EinsumDenseBody : detail::WithLora<LayerBody<EinsumDenseOptions>>, detail::Quantizable {
  static constexpr auto class_name = "EinsumDense";
  Variable bias;

  /// Keras cannot quantize an equation that has an ellipsis, so that is spelled out.
  Config arguments() const override {
    Config all = WithLora::arguments();
    Equation equation(options.equation);
    if (equation.elides == Equation::Elides::nothing || written_quantization() == detail::Quantization::none)
      return all;
    const bool is_front = equation.elides == Equation::Elides::front;
    std::vector<Dim> lengths = options.output_shape;
    for (size_t rank = detail::state_of(*this).built_for[0].shape.size(); equation.input.size() < rank;) {
      const std::string letter = unused_letter(equation.input + equation.kernel + equation.output);
      require(!letter.empty(), "the equation '{}' leaves no letter for its ellipsis.", options.equation);
      for (std::string* term : {&equation.input, &equation.output}) term->insert(is_front ? 0 : term->size(), letter);
    }
    // `output_shape` leaves out the batch axis.
    lengths.insert(is_front ? lengths.begin() : lengths.end(), equation.output.size() - 1 - lengths.size(), unknown);
    all.set("equation", format_text("{},{}->{}", equation.input, equation.kernel, equation.output));
    all.set("output_shape", write_value(lengths));
    return all;
  }

  void set_up() override {
    const Equation equation(options.equation);
    for (const char letter : options.bias_axes.value_or("")) {
      require(has(equation.output, letter),
              "EinsumDense's 'bias_axes' must be letters of the result of '{}', got '{}'.", options.equation,
              options.bias_axes.value_or(""));
    }
  }

  void build(const Shape& input) override {
    const Equation equation(options.equation);
    const int elided = input.rank() - static_cast<int>(equation.input.size());
    require(equation.elides == Equation::Elides::nothing ? elided == 0 : elided >= 0,
            "its equation '{}' does not fit inputs of shape {}.", options.equation, input);
    const int first_letter = equation.elides == Equation::Elides::front ? elided : 0;
    const Shape output = lettered_output(equation, input, first_letter);
    const auto length_of = [&](char letter) -> Dim {
      if (has(equation.input, letter))
        return fix_input_axis(input, first_letter + static_cast<int>(equation.input.find(letter)));
      require(has(equation.output, letter) && output[equation.output.find(letter)].known(),
              "neither its input nor its output_shape gives the length of '{}' in '{}'.", std::string(1, letter),
              options.equation);
      return output[equation.output.find(letter)];
    };

    Shape shape;
    for (const char letter : equation.kernel) shape.push_back(length_of(letter));
    kernel = add_weight({.shape = shape,
                         .initializer = with_fan_axes(options.kernel_initializer, equation),
                         .regularizer = options.kernel_regularizer,
                         .constraint = options.kernel_constraint,
                         .name = "kernel"});
    declare_kernel(kernel, scale_layout(equation, shape, elided));
    build_adapter(options.kernel_constraint);
    const std::string bias_axes = options.bias_axes.value_or("");
    if (bias_axes.empty()) return;
    shape.clear();
    for (const char letter : equation.output.substr(equation.output.find_first_of(bias_axes)))
      shape.push_back(has(bias_axes, letter) ? length_of(letter) : Dim(1));
    shape.insert(shape.end(), elided - first_letter, 1);
    bias = add_weight({.shape = shape,
                       .initializer = options.bias_initializer,
                       .regularizer = options.bias_regularizer,
                       .constraint = options.bias_constraint,
                       .name = "bias"});
  }

  /// A length for each letter of the result. `output_shape` leaves out the batch axis, which may be elided.
  Shape lettered_output(const Equation& equation, const Shape& input, int first_letter) const {
    Shape output(options.output_shape.begin(), options.output_shape.end());
    if (first_letter == 0) output.insert(output.begin(), unknown);
    bool fits = output.size() == equation.output.size();
    for (size_t axis = 0; fits && axis < output.size(); ++axis) {
      const size_t in_input = equation.input.find(equation.output[axis]);
      fits = in_input == std::string::npos || compatible(output[axis], input[first_letter + in_input]);
    }
    require(fits, "its output_shape {} does not fit the equation '{}' and inputs of shape {}.",
            write_value(options.output_shape), options.equation, input);
    return output;
  }

  int first_output_axis() const override {
    const Equation equation(options.equation);
    const size_t last_input = equation.kernel.find_last_of(equation.input);
    return static_cast<int>(std::min(last_input + 1, equation.kernel.size() - 1));
  }

  Tensor kernel_product(const Tensor& x) const {
    if (is_plain(kernel)) return ops::einsum(options.equation, x, kernel);
    const Equation equation(options.equation);
    const std::string summed = equation.summed(equation.input);
    const std::string kept = equation.input.substr(0, equation.input.size() - summed.size());
    const std::string units = equation.output.substr(std::min(kept.size(), equation.output.size()));
    const bool is_transposed = equation.kernel != summed + units;
    const bool is_matrix_product = equation.elides != Equation::Elides::back && !summed.empty() &&
                                   equation.input == kept + summed && equation.output == kept + units &&
                                   (!is_transposed || equation.kernel == units + summed);
    if (!is_matrix_product) {
      const int64_t first = equation.elides == Equation::Elides::front ? x.rank() - std::ssize(equation.input) : 0;
      Ints axes;
      for (const char letter : summed) axes.push_back(first + static_cast<int64_t>(equation.input.find(letter)));
      return ops::einsum(options.equation, rounded_inputs(x, axes), widened(kernel));
    }
    const auto first_summed = x.shape().end() - std::ssize(summed);
    Shape rows(x.shape().begin(), first_summed), result = rows;
    rows.push_back(Shape(first_summed, x.shape().end()).elements());
    for (const char letter : units) result.push_back(kernel.shape()[equation.kernel.find(letter)]);
    return ops::reshape(product(ops::reshape(x, rows), kernel, is_transposed), result);
  }

  /// Applies `a` and `b` one after the other, so that neither pass forms anything of the kernel's size.
  Tensor adapted_product(const Tensor& x, const detail::AdapterBody& lora) const {
    const Equation equation(options.equation);
    const std::string of_a = equation.kernel.substr(0, lora.settings.split);
    const std::string of_b = equation.kernel.substr(lora.settings.split);
    const std::string rank = unused_letter(options.equation);
    const std::string input = equation.with_ellipsis(equation.input), output = equation.with_ellipsis(equation.output);
    const auto has_any = [&](const std::string& term) { return term.find_first_of(of_b) != std::string::npos; };
    // An axis that passes through the kernel has an element of `b` for each of its own.
    if (rank.empty() || has_any(input) == has_any(output))
      return ops::einsum(options.equation, x, lora.merged(widened(kernel), lora.a, lora.b));
    const bool is_b_first = has_any(input);
    std::string kept = is_b_first ? equation.input : equation.output;
    std::erase_if(kept, [&](char letter) { return has(of_b, letter); });
    const std::string narrow = equation.with_ellipsis(kept + rank), a = of_a + rank, b = rank + of_b;
    const Tensor reduced =
        ops::einsum(format_text("{},{}->{}", input, is_b_first ? b : a, narrow), x, is_b_first ? lora.b : lora.a);
    return kernel_product(x) + ops::einsum(format_text("{},{}->{}", narrow, is_b_first ? a : b, output),
                                           reduced * lora.scale(), is_b_first ? lora.a : lora.b);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const detail::AdapterBody* lora = adapter();
    // No equation without an ellipsis serves inputs of two ranks.
    if (x.rank() != detail::state_of(*this).built_for[0].rank()) is_int8_in_keras = is_int8_weights_in_keras = false;
    const Tensor y = lora != nullptr ? adapted_product(x, *lora) : kernel_product(x);
    return options.activation(bias.defined() ? y + bias : y);
  }
};

}  // namespace

Config EinsumDenseOptions::unsupported() {
  Config unsupported = detail::without_quantization();
  unsupported.set("gptq_unpacked_column_size", nullptr);
  return unsupported;
}

EinsumDense::EinsumDense(EinsumDenseOptions options)
    : Layer(detail::make_built_in<EinsumDenseBody>(std::move(options))) {}

void detail::add_einsum_dense_layers(Registry<Layer>& registry) { add_layers<EinsumDenseBody>(registry); }

}  // namespace lamina
