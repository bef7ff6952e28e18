// The built-in cells. All multiply the whole sequence with their kernel first, and only then go through its steps.

#include <lamina/graph/internal/ir.h>

#include "built_in/recurrent/cell.h"

namespace lamina {
namespace {

using detail::CellPass;
using detail::PassResult;
using prim::Recurrence;

/// Gates `first` up to `end` of the `count` that lie side by side along the last axis.
Tensor gates_of(const Tensor& x, int64_t count, int64_t first, int64_t end) {
  const int64_t width = x.shape().back() / count;
  return end - first == count ? x : ops::slice(x, {.axis = -1, .start = first * width, .stop = end * width});
}
Tensor gate_of(const Tensor& x, int64_t count, int64_t gate) { return gates_of(x, count, gate, gate + 1); }

/// An input or a state times its kernel, under dropout masks that last for the whole sequence.
struct Product {
  std::function<Tensor(const Tensor& x, const Tensor& kernel)> multiply;
  Tensor kernel;
  int64_t gate_count;
  /// None, one for all gates, or one for each.
  Tensors masks = {};

  Tensor operator()(const Tensor& x) const { return (*this)(x, 0, gate_count); }
  Tensor operator()(const Tensor& x, int64_t first, int64_t end) const {
    if (masks.size() <= 1) return multiply(masks.empty() ? x : x * masks[0], gates_of(kernel, gate_count, first, end));
    Tensors parts;
    for (int64_t gate = first; gate < end; ++gate)
      parts.push_back(multiply(x * masks[gate], gate_of(kernel, gate_count, gate)));
    return ops::concatenate(parts, -1);
  }
};

template <class CellOptions, int GateCount>
struct GatedCell : LayerBody<CellOptions>, detail::SequenceCell {
  using LayerBody<CellOptions>::options;
  Variable kernel, recurrent_kernel, bias;
  std::optional<SeedGenerator> seed;

  /// Gives the next states, of which the first is the output.
  virtual Tensors step(const Tensor& projected, const Tensors& states, const Product& recurrent) const = 0;
  virtual Tensor multiply(const Tensor& x, const Tensor& weights, bool /*is_recurrent*/) const {
    return ops::matmul(x, weights);
  }
  virtual Tensor input_bias() const { return bias; }
  /// The op that does the same as all steps, and its `second` input, if there is one.
  virtual std::optional<std::pair<const char*, Tensor>> fused(const CellPass& /*pass*/) const { return {}; }

  void add_weights(Shape window, int64_t channels, int64_t units, const Shape& bias_shape) {
    window.insert(window.end(), {channels, units * GateCount});
    kernel = this->add_weight({window,
                               options.kernel_initializer,
                               {},
                               options.kernel_regularizer,
                               options.kernel_constraint,
                               true,
                               "kernel"});
    window.end()[-2] = units;
    recurrent_kernel = this->add_weight({window,
                                         options.recurrent_initializer,
                                         {},
                                         options.recurrent_regularizer,
                                         options.recurrent_constraint,
                                         true,
                                         "recurrent_kernel"});
    if (options.use_bias) {
      bias = this->add_weight(
          {bias_shape, bias_initializer(units), {}, options.bias_regularizer, options.bias_constraint, true, "bias"});
    }
    if (options.dropout > 0 || options.recurrent_dropout > 0) seed = this->add_seed_generator(options.seed);
  }

  Initializer bias_initializer([[maybe_unused]] int64_t units) const {
    if constexpr (requires { options.unit_forget_bias; }) {
      const Initializer& given = options.bias_initializer;
      if (options.unit_forget_bias) {
        return {given.config(), [=](const Shape&) {
                  return ops::concatenate({given({units}), ops::ones({units}), given({2 * units})});
                }};
      }
    }
    return options.bias_initializer;
  }

  Product product(const Variable& weights, bool is_recurrent, const Shape& mask_shape, bool training) const {
    Product made{[this, is_recurrent](const Tensor& x, const Tensor& part) { return multiply(x, part, is_recurrent); },
                 weights, GateCount};
    const double rate = is_recurrent ? options.recurrent_dropout : options.dropout;
    if (!training || rate == 0 || !seed) return made;
    // Keras draws for each gate where there is recurrent dropout, and in a ConvLSTM.
    const bool is_by_gate = options.recurrent_dropout > 0 || kernel.shape().rank() > 2;
    for (int gate = 0; gate == 0 || (is_by_gate && gate < GateCount); ++gate)
      made.masks.push_back(random::dropout(ops::ones(mask_shape, options.dtype), rate, *seed));
    return made;
  }

  PassResult over_time(const CellPass& pass) override {
    Shape for_all_steps = pass.sequence.shape();
    for_all_steps[1] = 1;
    Tensor projected = product(kernel, false, for_all_steps, pass.training)(pass.sequence);
    if (options.use_bias) projected = projected + input_bias();
    const Product recurrent = product(recurrent_kernel, true, pass.states[0].shape(), pass.training);

    if (const auto whole = recurrent.masks.empty() ? fused(pass) : std::nullopt) {
      Tensors inputs = {projected, recurrent.kernel, pass.states[0], whole->second};
      if (pass.mask.defined()) inputs.push_back(pass.mask);
      const Tensors results = record(Recurrence{whole->first, pass.reverse}, inputs);
      return {results[Recurrence::states], {results.begin() + Recurrence::last_state, results.end()}, true};
    }
    const auto with_output = [&](const Tensors& slices, const Tensors& states) {
      Tensors next = step(slices[0], states, recurrent);
      next.insert(next.begin(), Tensor(next[0]));
      return next;
    };
    const Tensors results = prim::scan_over_time(with_output, {projected}, pass.states, pass.mask, pass.reverse);
    return {results[0], {results.begin() + 1, results.end()}};
  }

  Tensors call_many(const Tensors& inputs, const CallArgs& args) override { return one_step(inputs, args.training); }
};

/// A cell over (batch, features).
template <class CellOptions, int GateCount, int StateCount>
struct VectorCell : GatedCell<CellOptions, GateCount> {
  virtual Shape bias_shape() const { return {this->options.units * int64_t{GateCount}}; }

  void build(const Shape& input) override {
    require(input.rank() == 2, "it needs one vector of features for each step, got steps of shape {}.", input);
    this->add_weights({}, this->fix_input_axis(input, -1), this->options.units, bias_shape());
  }
  std::vector<Shape> state_shapes() const override { return std::vector<Shape>(StateCount, {this->options.units}); }
};

bool has_usual_activations(const auto& options) {
  return options.activation.config() == "tanh" && options.recurrent_activation.config() == "sigmoid";
}

Tensors lstm_step(const auto& options, const Tensor& sums, const Tensor& old_carry) {
  const auto gate = [&](int64_t index) { return options.recurrent_activation(gate_of(sums, 4, index)); };
  const Tensor carry = gate(1) * old_carry + gate(0) * options.activation(gate_of(sums, 4, 2));
  return {gate(3) * options.activation(carry), carry};
}

struct SimpleRNNCellBody final : VectorCell<SimpleRNNCellOptions, 1, 1> {
  static constexpr auto class_name = "SimpleRNNCell";

  Tensors step(const Tensor& projected, const Tensors& states, const Product& recurrent) const override {
    return {options.activation(projected + recurrent(states[0]))};
  }
};

struct LSTMCellBody final : VectorCell<LSTMCellOptions, 4, 2> {
  static constexpr auto class_name = "LSTMCell";

  Tensors step(const Tensor& projected, const Tensors& states, const Product& recurrent) const override {
    return lstm_step(options, projected + recurrent(states[0]), states[1]);
  }
  std::optional<std::pair<const char*, Tensor>> fused(const CellPass& pass) const override {
    if (!has_usual_activations(options)) return {};
    return std::pair("lstm", pass.states[1]);
  }
};

struct GRUCellBody final : VectorCell<GRUCellOptions, 3, 1> {
  static constexpr auto class_name = "GRUCell";

  int64_t width() const { return int64_t{3} * options.units; }
  Shape bias_shape() const override { return options.reset_after ? Shape{2, width()} : Shape{width()}; }
  Tensor bias_row(int64_t row) const { return ops::squeeze(ops::slice(bias, {.start = row, .stop = row + 1}), 0); }
  Tensor input_bias() const override { return options.reset_after ? bias_row(0) : bias.read(); }
  Tensor recurrent_bias() const { return options.use_bias ? bias_row(1) : ops::zeros({width()}, options.dtype); }

  Tensors step(const Tensor& projected, const Tensors& states, const Product& recurrent) const override {
    const Tensor& state = states[0];
    const Tensor products = options.reset_after ? recurrent(state) + recurrent_bias() : recurrent(state, 0, 2);
    const auto gate = [&](int64_t index) {
      return options.recurrent_activation(gate_of(projected, 3, index) +
                                          gate_of(products, options.reset_after ? 3 : 2, index));
    };
    const Tensor update = gate(0), reset = gate(1);
    const Tensor inner = options.reset_after ? reset * gate_of(products, 3, 2) : recurrent(reset * state, 2, 3);
    return {update * state + (1 - update) * options.activation(gate_of(projected, 3, 2) + inner)};
  }
  std::optional<std::pair<const char*, Tensor>> fused(const CellPass& /*pass*/) const override {
    if (!has_usual_activations(options) || !options.reset_after) return {};
    return std::pair("gru", recurrent_bias());
  }
};

struct ConvLSTMCellBody final : GatedCell<ConvLSTMOptions, 4> {
  static constexpr auto class_name = "ConvLSTMCell";
  Shape state_shape;

  int channel_axis() const { return options.data_format.channels_first() ? 1 : -1; }

  void build(const Shape& input) override {
    require(input.rank() == std::ssize(options.kernel_size) + 2 && Shape(input.begin() + 1, input.end()).known(),
            "it needs steps with {} space axes and channels, all of known length, got steps of shape {}.",
            options.kernel_size.size(), input);
    add_weights({options.kernel_size.begin(), options.kernel_size.end()}, input[input.axis(channel_axis())],
                options.filters, {int64_t{4} * options.filters});
    detail::Trace scratch;
    const Tensor x = ops::moveaxis(scratch.add_input({input, options.dtype}), channel_axis(), -1);
    const Shape output =
        ops::moveaxis(multiply(ops::expand_dims(x, 1), gate_of(kernel, 4, 0), false), -1, channel_axis() == 1 ? 2 : -1)
            .shape();
    state_shape.assign(output.begin() + 2, output.end());
  }
  std::vector<Shape> state_shapes() const override { return {state_shape, state_shape}; }

  Tensor multiply(const Tensor& x, const Tensor& weights, bool is_recurrent) const override {
    if (is_recurrent) return ops::conv(x, weights, {.padding = ops::Padding::same});
    Shape folded(x.shape().begin() + 1, x.shape().end());
    folded[0] = Shape{x.shape()[0], x.shape()[1]}.elements();
    const Tensor y = ops::conv(ops::reshape(x, folded), weights,
                               {options.strides, detail::padding_named(options.padding), options.dilation_rate});
    Shape unfolded = y.shape();
    unfolded[0] = x.shape()[1];
    unfolded.insert(unfolded.begin(), x.shape()[0]);
    return ops::reshape(y, unfolded);
  }

  Tensors step(const Tensor& projected, const Tensors& states, const Product& recurrent) const override {
    return lstm_step(options, projected + recurrent(states[0]), states[1]);
  }

  PassResult over_time(const CellPass& pass) override {
    if (channel_axis() == -1) return GatedCell::over_time(pass);
    CellPass last = pass;
    last.sequence = ops::moveaxis(pass.sequence, 2, -1);
    for (Tensor& each : last.states) each = ops::moveaxis(each, 1, -1);
    PassResult result = GatedCell::over_time(last);
    result.outputs = ops::moveaxis(result.outputs, -1, 2);
    for (Tensor& each : result.states) each = ops::moveaxis(each, -1, 1);
    return result;
  }
};

}  // namespace

SimpleRNNCell::SimpleRNNCell(SimpleRNNCellOptions options)
    : Layer(detail::make_built_in<SimpleRNNCellBody>(std::move(options))) {}
LSTMCell::LSTMCell(LSTMCellOptions options) : Layer(detail::make_built_in<LSTMCellBody>(std::move(options))) {}
GRUCell::GRUCell(GRUCellOptions options) : Layer(detail::make_built_in<GRUCellBody>(std::move(options))) {}

Layer detail::conv_lstm_cell(ConvLSTMOptions options) {
  options.name = "conv_lstm_cell";
  options.activity_regularizer = {};
  return make_built_in<ConvLSTMCellBody>(std::move(options));
}

void detail::add_cell_layers(Registry<Layer>& registry) {
  add_layers<SimpleRNNCellBody, LSTMCellBody, GRUCellBody>(registry);
}

}  // namespace lamina
