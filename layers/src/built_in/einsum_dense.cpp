#include <lamina/graph/network_ops.h>
#include <lamina/layers/dense.h>

#include <algorithm>

#include "built_in/built_in.h"
#include "core/lora.h"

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

struct EinsumDenseBody : detail::WithLora<LayerBody<EinsumDenseOptions>> {
  static constexpr auto class_name = "EinsumDense";
  Variable bias;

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
      return ops::einsum(options.equation, x, lora.merged(kernel, lora.a, lora.b));
    const bool is_b_first = has_any(input);
    std::string kept = is_b_first ? equation.input : equation.output;
    std::erase_if(kept, [&](char letter) { return has(of_b, letter); });
    const std::string narrow = equation.with_ellipsis(kept + rank), a = of_a + rank, b = rank + of_b;
    const Tensor reduced =
        ops::einsum(format_text("{},{}->{}", input, is_b_first ? b : a, narrow), x, is_b_first ? lora.b : lora.a);
    return ops::einsum(options.equation, x, kernel) +
           ops::einsum(format_text("{},{}->{}", narrow, is_b_first ? a : b, output), reduced * lora.scale(),
                       is_b_first ? lora.a : lora.b);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const detail::AdapterBody* lora = adapter();
    const Tensor product = lora != nullptr ? adapted_product(x, *lora) : ops::einsum(options.equation, x, kernel);
    return options.activation(bias.defined() ? product + bias : product);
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
