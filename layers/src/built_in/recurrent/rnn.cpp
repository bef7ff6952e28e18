// RNN, and the layers that are an RNN over a cell of their own.

#include <cstring>

#include "built_in/masks.h"
#include "built_in/recurrent/cell.h"
#include "core/layer_state.h"

namespace lamina {
namespace {

/// (batch, time), true where anything in the step counts.
Tensor step_mask(const Tensor& sequence) {
  Tensor mask = sequence.mask();
  if (!mask.defined()) return mask;
  require(mask.rank() >= 2 && compatible(mask.shape()[0], sequence.shape()[0]) &&
              compatible(mask.shape()[1], sequence.shape()[1]),
          "it needs a mask of shape (batch, time) for inputs {}, got {}.", sequence.shape(), mask.shape());
  while (mask.rank() > 2) mask = detail::any_along_last(mask);
  return mask;
}

Tensor step_at(const Tensor& sequence, bool is_first) {
  return ops::squeeze(
      is_first ? ops::slice(sequence, {.axis = 1, .stop = 1}) : ops::slice(sequence, {.axis = 1, .start = -1}), 1);
}

/// A masked step repeats the output before it, or gives zeros if there is none.
Tensor repeating_at_masked(const Tensor& outputs, const Tensor& mask, bool reverse) {
  const Shape shape = detail::without_time(outputs.shape());
  const auto step = [](const Tensors& slices, const Tensors& before) {
    return Tensors(2, prim::where_leading(slices[1], slices[0], before[0]));
  };
  return prim::scan_over_time(step, {outputs, mask}, {ops::zeros(shape, outputs.dtype())}, {}, reverse)[0];
}

template <class LayerOptions>
struct RecurrentBody : LayerBody<LayerOptions> {
  static constexpr std::array keywords = {"initial_state"};
  static constexpr bool is_recurrent = true;
  using LayerBody<LayerOptions>::options;
  Layer cell;
  Variables carried;
  Shape built_step;

  void build(const Shape& input) override {
    require(input.rank() >= 3, "it needs inputs of shape (batch, time, features), got {}.", input);
    detail::state_of(*this).states_hide_mask = options.keras3_masks;
    built_step = detail::without_time(input);
    for (int axis = 2; axis < input.rank(); ++axis) {
      if (input[axis].known()) this->fix_input_axis(input, axis);
    }
    detail::build_once(cell, {{built_step, options.dtype}});
    if (!options.stateful) return;
    require(input[0].known(), "it is stateful, so it needs a known batch size. Give the Input a 'batch_size'.");
    carried.clear();
    for (const Spec& spec : detail::state_specs(cell, input[0], options.dtype)) {
      carried.push_back(this->add_weight({.shape = spec.shape,
                                          .initializer = "zeros",
                                          .trainable = false,
                                          .name = "rnn_state",
                                          .role = Role::carried_state}));
    }
  }

  Tensors first_states(Dim batch, const Tensors& given) const {
    require(!options.stateful || compatible(batch, built_step[0]),
            "it is stateful, so every batch must have {} rows, got {}.", built_step[0], batch);
    const Specs specs = detail::state_specs(cell, batch, options.dtype);
    require(given.empty() || given.size() == specs.size(), "it has {} states, but 'initial_state' has {}.",
            specs.size(), given.size());
    Tensors states;
    for (size_t i = 0; i < specs.size(); ++i) {
      if (given.empty()) {
        states.push_back(options.stateful ? carried[i].read() : ops::zeros(specs[i].shape, options.dtype));
        continue;
      }
      require(compatible(given[i].shape(), specs[i].shape), "its state {} has shape {}, but 'initial_state' has {}.", i,
              specs[i].shape, given[i].shape());
      states.push_back(ops::cast(given[i], options.dtype));
    }
    return states;
  }

  Tensors call_many(const Tensors& inputs, const CallArgs& args) override {
    require(inputs.size() == 1, "it takes one input, got {}. Pass states as 'initial_state'.", inputs.size());
    require(inputs[0].rank() == built_step.rank() + 1 && inputs[0].shape()[1] != 0,
            "it needs inputs with {} axes and at least one time step, got shape {}.", built_step.rank() + 1,
            inputs[0].shape());
    const Tensor x = ops::cast(inputs[0], options.dtype), mask = step_mask(inputs[0]);
    const bool reverse = options.go_backwards;
    detail::PassResult result =
        detail::run_cell(cell, {x, first_states(x.shape()[0], args.initial_state), mask, reverse, args.training});
    for (size_t i = 0; i < carried.size(); ++i) carried[i].assign(result.states[i]);

    const bool starts_at_zero = args.initial_state.empty() && !options.stateful;
    if (mask.defined() && (options.zero_output_for_mask || !result.outputs_are_states || !starts_at_zero)) {
      result.outputs = options.zero_output_for_mask
                           ? prim::where_leading(mask, result.outputs, ops::zeros({}, result.outputs.dtype()))
                           : repeating_at_masked(result.outputs, mask, reverse);
      result.outputs_are_states = false;
    }
    Tensors outputs = {output_of(result, inputs[0].mask())};
    if (options.return_state) outputs.insert(outputs.end(), result.states.begin(), result.states.end());
    return outputs;
  }

  Tensor output_of(const detail::PassResult& result, const Tensor& mask) const {
    if (!options.return_sequences)
      return result.outputs_are_states ? result.states[0] : step_at(result.outputs, options.go_backwards);
    // As in Keras, outputs come in the order of the steps, and the mask stays in that of the inputs.
    return (options.go_backwards ? Tensor(record(prim::ReverseTime{}, {result.outputs})) : result.outputs)
        .with_mask(mask);
  }
};

/// A cell with the options of its layer.
template <class CellType, class CellOptions, class LayerOptions>
Layer cell_for(const LayerOptions& options, const char* name) {
  CellOptions own{};
  CellOptions::describe(own, [&]<class Value>(const char* wanted, Value& value, const auto&...) {
    LayerOptions::describe(options, [&]<class Given>([[maybe_unused]] const char* key,
                                                     [[maybe_unused]] const Given& given, const auto&...) {
      if constexpr (std::same_as<Given, Value>) {
        if (std::strcmp(key, wanted) == 0) value = given;
      }
    });
  });
  own.name = name;
  return CellType(std::move(own));
}

struct RNNBody : RecurrentBody<RNNOptions> {
  static constexpr auto class_name = "RNN";
  void set_up() override {
    detail::cell_of(options.cell);
    cell = add_sublayer("cell", options.cell);
  }
};

struct SimpleRNNBody : RecurrentBody<SimpleRNNOptions> {
  static constexpr auto class_name = "SimpleRNN";
  void set_up() override {
    cell = add_sublayer("cell", cell_for<SimpleRNNCell, SimpleRNNCellOptions>(options, "simple_rnn_cell"));
  }
};

struct LSTMBody : RecurrentBody<LSTMOptions> {
  static constexpr auto class_name = "LSTM";
  void set_up() override { cell = add_sublayer("cell", cell_for<LSTMCell, LSTMCellOptions>(options, "lstm_cell")); }
};

struct GRUBody : RecurrentBody<GRUOptions> {
  static constexpr auto class_name = "GRU";
  void set_up() override { cell = add_sublayer("cell", cell_for<GRUCell, GRUCellOptions>(options, "gru_cell")); }
};

template <int Rank>
struct ConvLSTMBody : RecurrentBody<ConvLSTMOptions> {
  static constexpr auto class_name = std::array{"ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D"}[Rank - 1];
  void set_up() override {
    detail::spell_out(options.kernel_size, Rank, class_name, "kernel_size");
    detail::spell_out(options.strides, Rank, class_name, "strides");
    detail::spell_out(options.dilation_rate, Rank, class_name, "dilation_rate");
    require(options.strides == Ints(Rank, 1) || options.dilation_rate == Ints(Rank, 1),
            "{} can have 'strides' or 'dilation_rate' above 1, not both.", class_name);
    cell = add_sublayer("cell", detail::conv_lstm_cell(options));
  }
};

}  // namespace

Config LSTMOptions::unsupported() { return Config::map({{"use_cudnn", "auto"}}); }
Config GRUOptions::unsupported() { return LSTMOptions::unsupported(); }

RNN::RNN(RNNOptions options) : Layer(detail::make_built_in<RNNBody>(std::move(options))) {}
SimpleRNN::SimpleRNN(SimpleRNNOptions options) : Layer(detail::make_built_in<SimpleRNNBody>(std::move(options))) {}
LSTM::LSTM(LSTMOptions options) : Layer(detail::make_built_in<LSTMBody>(std::move(options))) {}
GRU::GRU(GRUOptions options) : Layer(detail::make_built_in<GRUBody>(std::move(options))) {}
ConvLSTM1D::ConvLSTM1D(ConvLSTMOptions options) : Layer(detail::make_built_in<ConvLSTMBody<1>>(std::move(options))) {}
ConvLSTM2D::ConvLSTM2D(ConvLSTMOptions options) : Layer(detail::make_built_in<ConvLSTMBody<2>>(std::move(options))) {}
ConvLSTM3D::ConvLSTM3D(ConvLSTMOptions options) : Layer(detail::make_built_in<ConvLSTMBody<3>>(std::move(options))) {}

void detail::add_rnn_layers(Registry<Layer>& registry) {
  add_layers<RNNBody, SimpleRNNBody, LSTMBody, GRUBody, ConvLSTMBody<1>, ConvLSTMBody<2>, ConvLSTMBody<3>>(registry);
}

}  // namespace lamina
