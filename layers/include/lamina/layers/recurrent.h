#pragma once

// Layers over (batch, time, features). They skip masked steps, and take `initial_state`. Their outputs are the last
// output or, with `return_sequences`, all; and then, with `return_state`, the last states.

#include <lamina/layers/activations.h>
#include <lamina/layers/data_format.h>

// Rows of options that several of these layers have.
#define LAMINA_RECURRENT_INITIALIZERS                                                                   \
  (bool, use_bias, true, "Adds a learned bias at each step."),                                          \
      (Initializer, kernel_initializer, "glorot_uniform", "Makes the input kernel's first values."),    \
      (Initializer, recurrent_initializer, "orthogonal", "Makes the recurrent kernel's first values."), \
      (Initializer, bias_initializer, "zeros", "Makes the bias's first values.")
#define LAMINA_RECURRENT_REGULARIZERS                                                                  \
  (Regularizer, kernel_regularizer, {}, "Adds a penalty on the input kernel to the loss."),            \
      (Regularizer, recurrent_regularizer, {}, "Adds a penalty on the recurrent kernel to the loss."), \
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the bias to the loss.")
#define LAMINA_RECURRENT_CONSTRAINTS                                                                       \
  (Constraint, kernel_constraint, {}, "Restricts the input kernel after each optimizer step."),            \
      (Constraint, recurrent_constraint, {}, "Restricts the recurrent kernel after each optimizer step."), \
      (Constraint, bias_constraint, {}, "Restricts the bias after each optimizer step."),                  \
      (double, dropout, 0, fraction, "The share of the input's features that are dropped in training."),   \
      (double, recurrent_dropout, 0, fraction, "The share of the state's features that are dropped in training.")
#define LAMINA_RECURRENT_MODES                                                                                 \
  (bool, return_sequences, false, "Gives the output of every step, not only of the last."),                    \
      (bool, return_state, false, "Gives the last states too, after the output."),                             \
      (bool, go_backwards, false, "Reads the steps from last to first, and gives its outputs in that order."), \
      (bool, stateful, false, "Starts each batch from the last states of the batch before."),                  \
      (bool, unroll, false, "Changes nothing, since every loop is compiled."),                                 \
      (bool, zero_output_for_mask, false, "Gives zeros at a masked step instead of repeating the last output.")
#define LAMINA_GATE_ACTIVATIONS                                                                            \
  (ActivationFunction, activation, "tanh", "The function for the candidate state, and an LSTM's output."), \
      (ActivationFunction, recurrent_activation, "sigmoid", "The function that opens and closes the gates.")

namespace lamina {

/// A second base for the body of a layer that RNN can run. Its `call_many` is one step: it takes the input and the
/// states, and gives the output and the next states. `build` gets the shape of that input.
class Cell {
 public:
  /// The shapes of the states, without the batch axis. RNN asks for them after `build`.
  virtual std::vector<Shape> state_shapes() const = 0;

 protected:
  ~Cell() = default;
};

struct SimpleRNNCellOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, units, {}, required, positive, "The size of the state, and of each step's output."),
      (ActivationFunction, activation, "tanh", "The function that makes the new state."),  //
      LAMINA_RECURRENT_INITIALIZERS, LAMINA_RECURRENT_REGULARIZERS, LAMINA_RECURRENT_CONSTRAINTS,
      (initializers::Seed, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
};
/// One step of a SimpleRNN, for an RNN to run. It takes (batch, features) and the states, and gives (batch, `units`).
struct SimpleRNNCell : Layer {
  explicit SimpleRNNCell(SimpleRNNCellOptions options);
};

struct LSTMCellOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, units, {}, required, positive, "The size of the state, and of each step's output."),
      LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS,
      (bool, unit_forget_bias, true, "Starts the forget gate's bias at 1, so that the cell remembers at first."),
      LAMINA_RECURRENT_REGULARIZERS, LAMINA_RECURRENT_CONSTRAINTS,
      (initializers::Seed, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
};
/// One step of an LSTM, for an RNN to run. It takes (batch, features) and the states, and gives (batch, `units`).
struct LSTMCell : Layer {
  explicit LSTMCell(LSTMCellOptions options);
};

struct GRUCellOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, units, {}, required, positive, "The size of the state, and of each step's output."),
      LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS, LAMINA_RECURRENT_REGULARIZERS,
      LAMINA_RECURRENT_CONSTRAINTS,
      (bool, reset_after, true, "Applies the reset gate after the recurrent product, not before it."),
      (initializers::Seed, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
};
/// One step of a GRU, for an RNN to run. It takes (batch, features) and the states, and gives (batch, `units`).
struct GRUCell : Layer {
  explicit GRUCell(GRUCellOptions options);
};

struct StackedRNNCellsOptions {
  LAMINA_LAYER_OPTIONS((std::vector<Layer>, cells, {}, required,
                        "The cells, from the one that reads the input onward."))
};
/// A cell made of several, each of which takes the output of the one before. Its states are those of all, in order, and
/// its output has the shape of the last cell's.
struct StackedRNNCells : Layer {
  explicit StackedRNNCells(StackedRNNCellsOptions options);
};

struct RNNOptions {
  LAMINA_LAYER_OPTIONS(                                                                       //
      (Layer, cell, {}, required, "The layer that computes one step, such as an LSTMCell."),  //
      LAMINA_RECURRENT_MODES,
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (bool, keras3_masks, false,
       "With an initial_state, heeds only a mask that the call names; set in masked models that Keras 3 saved."))
};
/// Runs a cell over (batch, time, features). A stateful RNN keeps a state for each row, so its Input needs a
/// `batch_size`.
struct RNN : Layer {
  explicit RNN(RNNOptions options);
};

struct SimpleRNNOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, units, {}, required, positive, "The size of the state, and of each step's output."),
      (ActivationFunction, activation, "tanh", "The function that makes the new state."),  //
      LAMINA_RECURRENT_INITIALIZERS, LAMINA_RECURRENT_REGULARIZERS,
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      LAMINA_RECURRENT_CONSTRAINTS, LAMINA_RECURRENT_MODES,
      (initializers::Seed, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."),
      (bool, keras3_masks, false,
       "With an initial_state, heeds only a mask that the call names; set in masked models that Keras 3 saved."))
};
/// A fully connected recurrent layer. It takes (batch, time, features), and gives (batch, `units`), or with
/// `return_sequences` (batch, time, `units`).
struct SimpleRNN : Layer {
  explicit SimpleRNN(SimpleRNNOptions options);
};

struct LSTMOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, units, {}, required, positive, "The size of the state, and of each step's output."),
      LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS,
      (bool, unit_forget_bias, true, "Starts the forget gate's bias at 1, so that the cell remembers at first."),
      LAMINA_RECURRENT_REGULARIZERS,
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      LAMINA_RECURRENT_CONSTRAINTS,
      (initializers::Seed, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."),
      LAMINA_RECURRENT_MODES,
      (bool, keras3_masks, false,
       "With an initial_state, heeds only a mask that the call names; set in masked models that Keras 3 saved."))
  static Config unsupported();
};
/// Long short-term memory, whose states are h and c. It takes (batch, time, features), and gives (batch, `units`), or
/// with `return_sequences` (batch, time, `units`).
struct LSTM : Layer {
  explicit LSTM(LSTMOptions options);
};

struct GRUOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, units, {}, required, positive, "The size of the state, and of each step's output."),
      LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS, LAMINA_RECURRENT_REGULARIZERS,
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      LAMINA_RECURRENT_CONSTRAINTS,
      (initializers::Seed, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."),
      LAMINA_RECURRENT_MODES,
      (bool, reset_after, true, "Applies the reset gate after the recurrent product, not before it."),
      (bool, keras3_masks, false,
       "With an initial_state, heeds only a mask that the call names; set in masked models that Keras 3 saved."))
  static Config unsupported();
};
/// A gated recurrent unit. It takes (batch, time, features), and gives (batch, `units`), or with `return_sequences`
/// (batch, time, `units`).
struct GRU : Layer {
  explicit GRU(GRUOptions options);
};

struct ConvLSTMOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, filters, {}, required, positive, "The number of channels of the state and the output."),
      (IntList, kernel_size, {}, required, positive, "The window's length: one for all space axes, or one for each."),
      (IntList, strides, 1, positive, "How far the window moves at each step."),
      (std::string, padding, "valid", one_of("valid", "same"),
       "valid adds no padding; same pads so that a stride of 1 keeps the length."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (IntList, dilation_rate, 1, positive, "The spacing of the input positions that the kernel reads."),
      LAMINA_GATE_ACTIVATIONS, LAMINA_RECURRENT_INITIALIZERS,
      (bool, unit_forget_bias, true, "Starts the forget gate's bias at 1, so that the cell remembers at first."),
      LAMINA_RECURRENT_REGULARIZERS,
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      LAMINA_RECURRENT_CONSTRAINTS,
      (initializers::Seed, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."),
      LAMINA_RECURRENT_MODES,
      (bool, keras3_masks, false,
       "With an initial_state, heeds only a mask that the call names; set in masked models that Keras 3 saved."))
};
/// An LSTM over (batch, time, length, channels), whose products are convolutions. Its output has `filters` channels.
struct ConvLSTM1D : Layer {
  explicit ConvLSTM1D(ConvLSTMOptions options);
};
/// An LSTM over (batch, time, height, width, channels), whose products are convolutions. Its output has `filters`
/// channels.
struct ConvLSTM2D : Layer {
  explicit ConvLSTM2D(ConvLSTMOptions options);
};
/// An LSTM over (batch, time, depth, height, width, channels), whose products are convolutions. Its output has
/// `filters` channels.
struct ConvLSTM3D : Layer {
  explicit ConvLSTM3D(ConvLSTMOptions options);
};

struct BidirectionalOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Layer, layer, {}, required, "The recurrent layer to run in both directions."),
      (std::optional<std::string>, merge_mode, "concat", one_of("concat", "sum", "mul", "ave"),
       "How the two directions' outputs are joined; null gives both."),
      (Layer, backward_layer, {}, "The layer for the other direction; null makes a reversed copy of layer."),
      (bool, keras3_masks, false,
       "With an initial_state, heeds only a mask that the call names; set in masked models that Keras 3 saved."))
};
/// Runs a recurrent layer in both directions. By default it concatenates the two outputs, so (batch, units) becomes
/// (batch, 2 * units). It makes new layers from the configs of those given. Its states are the forward ones and then
/// the backward ones.
struct Bidirectional : Layer {
  explicit Bidirectional(BidirectionalOptions options);
};

struct TimeDistributedOptions {
  LAMINA_LAYER_OPTIONS((Layer, layer, {}, required, "The layer to call on each time step."))
};
/// Calls `layer` on each time step of (batch, time, …). A layer that keeps state updates it once for each step, in
/// order.
struct TimeDistributed : Layer {
  explicit TimeDistributed(TimeDistributedOptions options);
};

}  // namespace lamina

#undef LAMINA_RECURRENT_INITIALIZERS
#undef LAMINA_RECURRENT_REGULARIZERS
#undef LAMINA_RECURRENT_CONSTRAINTS
#undef LAMINA_RECURRENT_MODES
#undef LAMINA_GATE_ACTIVATIONS
