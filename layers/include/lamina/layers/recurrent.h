#pragma once

// Layers over (batch, time, features). They skip masked steps, and take `initial_state`. Their outputs are the last
// output or, with `return_sequences`, all; and then, with `return_state`, the last states.
// With `keras3_masks`, a call that has an `initial_state` skips steps only if it names its `mask`. Keras 3's layers do
// that, so it is set in the masked models that Keras 3 has saved.

#include <lamina/layers/activations.h>
#include <lamina/layers/data_format.h>

// Rows of options that several of these layers have.
#define LAMINA_RECURRENT_INITIALIZERS                                          \
  (bool, use_bias, true), (Initializer, kernel_initializer, "glorot_uniform"), \
      (Initializer, recurrent_initializer, "orthogonal"), (Initializer, bias_initializer, "zeros")
#define LAMINA_RECURRENT_REGULARIZERS \
  (Regularizer, kernel_regularizer, {}), (Regularizer, recurrent_regularizer, {}), (Regularizer, bias_regularizer, {})
#define LAMINA_RECURRENT_CONSTRAINTS                                                                              \
  (Constraint, kernel_constraint, {}), (Constraint, recurrent_constraint, {}), (Constraint, bias_constraint, {}), \
      (double, dropout, 0, fraction), (double, recurrent_dropout, 0, fraction)
/// `unroll` changes nothing: every loop is compiled.
#define LAMINA_RECURRENT_MODES                                                                                        \
  (bool, return_sequences, false), (bool, return_state, false), (bool, go_backwards, false), (bool, stateful, false), \
      (bool, unroll, false), (bool, zero_output_for_mask, false)
#define LAMINA_GATE_ACTIVATIONS \
  (ActivationFunction, activation, "tanh"), (ActivationFunction, recurrent_activation, "sigmoid")

namespace lamina {

/// A second base for the body of a layer that RNN can run. Its `call_many` is one step: it takes the input and the
/// states, and gives the output and the next states. `build` gets the shape of that input.
class Cell {
 public:
  /// Without the batch axis. It is asked after `build`.
  virtual std::vector<Shape> state_shapes() const = 0;

 protected:
  ~Cell() = default;
};

struct SimpleRNNCellOptions {
  LAMINA_LAYER_OPTIONS((int, units, {}, required, positive), (ActivationFunction, activation, "tanh"),
                       LAMINA_RECURRENT_INITIALIZERS, LAMINA_RECURRENT_REGULARIZERS, LAMINA_RECURRENT_CONSTRAINTS,
                       (initializers::Seed, seed, {}))
};
struct SimpleRNNCell : Layer {
  explicit SimpleRNNCell(SimpleRNNCellOptions options);
};

struct LSTMCellOptions {
  LAMINA_LAYER_OPTIONS((int, units, {}, required, positive), LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS,
                       (bool, unit_forget_bias, true), LAMINA_RECURRENT_REGULARIZERS, LAMINA_RECURRENT_CONSTRAINTS,
                       (initializers::Seed, seed, {}))
};
struct LSTMCell : Layer {
  explicit LSTMCell(LSTMCellOptions options);
};

struct GRUCellOptions {
  LAMINA_LAYER_OPTIONS((int, units, {}, required, positive), LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS,
                       LAMINA_RECURRENT_REGULARIZERS, LAMINA_RECURRENT_CONSTRAINTS, (bool, reset_after, true),
                       (initializers::Seed, seed, {}))
};
struct GRUCell : Layer {
  explicit GRUCell(GRUCellOptions options);
};

struct StackedRNNCellsOptions {
  LAMINA_LAYER_OPTIONS((std::vector<Layer>, cells, {}, required))
};
/// Each cell takes the output of the one before it. The states are those of all, in order.
struct StackedRNNCells : Layer {
  explicit StackedRNNCells(StackedRNNCellsOptions options);
};

struct RNNOptions {
  LAMINA_LAYER_OPTIONS((Layer, cell, {}, required), LAMINA_RECURRENT_MODES, (Regularizer, activity_regularizer, {}),
                       (bool, keras3_masks, false))
};
/// A stateful one starts each call from the last states of the call before, so its Input needs a `batch_size`.
struct RNN : Layer {
  explicit RNN(RNNOptions options);
};

struct SimpleRNNOptions {
  LAMINA_LAYER_OPTIONS((int, units, {}, required, positive), (ActivationFunction, activation, "tanh"),
                       LAMINA_RECURRENT_INITIALIZERS, LAMINA_RECURRENT_REGULARIZERS,
                       (Regularizer, activity_regularizer, {}), LAMINA_RECURRENT_CONSTRAINTS, LAMINA_RECURRENT_MODES,
                       (initializers::Seed, seed, {}), (bool, keras3_masks, false))
};
struct SimpleRNN : Layer {
  explicit SimpleRNN(SimpleRNNOptions options);
};

struct LSTMOptions {
  LAMINA_LAYER_OPTIONS((int, units, {}, required, positive), LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS,
                       (bool, unit_forget_bias, true), LAMINA_RECURRENT_REGULARIZERS,
                       (Regularizer, activity_regularizer, {}), LAMINA_RECURRENT_CONSTRAINTS,
                       (initializers::Seed, seed, {}), LAMINA_RECURRENT_MODES, (bool, keras3_masks, false))
  static Config unsupported();
};
struct LSTM : Layer {
  explicit LSTM(LSTMOptions options);
};

struct GRUOptions {
  LAMINA_LAYER_OPTIONS((int, units, {}, required, positive), LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS,
                       LAMINA_RECURRENT_REGULARIZERS, (Regularizer, activity_regularizer, {}),
                       LAMINA_RECURRENT_CONSTRAINTS, (initializers::Seed, seed, {}), LAMINA_RECURRENT_MODES,
                       (bool, reset_after, true), (bool, keras3_masks, false))
  static Config unsupported();
};
struct GRU : Layer {
  explicit GRU(GRUOptions options);
};

struct ConvLSTMOptions {
  LAMINA_LAYER_OPTIONS((int, filters, {}, required, positive), (IntList, kernel_size, {}, required, positive),
                       (IntList, strides, 1, positive), (std::string, padding, "valid", one_of("valid", "same")),
                       (DataFormat, data_format, {}), (IntList, dilation_rate, 1, positive), LAMINA_GATE_ACTIVATIONS,
                       LAMINA_RECURRENT_INITIALIZERS, (bool, unit_forget_bias, true), LAMINA_RECURRENT_REGULARIZERS,
                       (Regularizer, activity_regularizer, {}), LAMINA_RECURRENT_CONSTRAINTS,
                       (initializers::Seed, seed, {}), LAMINA_RECURRENT_MODES, (bool, keras3_masks, false))
};
/// An LSTM over (batch, time, space…, channels), whose products are convolutions.
struct ConvLSTM1D : Layer {
  explicit ConvLSTM1D(ConvLSTMOptions options);
};
struct ConvLSTM2D : Layer {
  explicit ConvLSTM2D(ConvLSTMOptions options);
};
struct ConvLSTM3D : Layer {
  explicit ConvLSTM3D(ConvLSTMOptions options);
};

struct BidirectionalOptions {
  LAMINA_LAYER_OPTIONS((Layer, layer, {}, required),
                       (std::optional<std::string>, merge_mode, "concat", one_of("concat", "sum", "mul", "ave")),
                       (Layer, backward_layer, {}), (bool, keras3_masks, false))
};
/// Runs new layers, made from the configs of those given, in both directions. Without a `merge_mode` it gives both
/// outputs. States are the forward ones and then the backward ones.
struct Bidirectional : Layer {
  explicit Bidirectional(BidirectionalOptions options);
};

struct TimeDistributedOptions {
  LAMINA_LAYER_OPTIONS((Layer, layer, {}, required))
};
/// Calls `layer` on each time step. One that keeps state updates it once for each step, in order.
struct TimeDistributed : Layer {
  explicit TimeDistributed(TimeDistributedOptions options);
};

}  // namespace lamina

#undef LAMINA_RECURRENT_INITIALIZERS
#undef LAMINA_RECURRENT_REGULARIZERS
#undef LAMINA_RECURRENT_CONSTRAINTS
#undef LAMINA_RECURRENT_MODES
#undef LAMINA_GATE_ACTIVATIONS
