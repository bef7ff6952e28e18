#pragma once

#include <lamina/layers/network.h>

#include <span>

namespace lamina {

namespace detail {
template <class Values>
using NumberIn = std::remove_cvref_t<decltype(*std::data(std::declval<Values&>()))>;
template <class Values>
concept Numbers = std::is_arithmetic_v<NumberIn<Values>>;
}  // namespace detail

/// The caller's own values, in row-major order: a vector, an array or a span.
struct InputBuffer {
  /// Takes values without a shape. The input may then have one open length, which follows from their number.
  template <detail::Numbers Values>
  InputBuffer(const Values& values)
      : data(std::data(values)), size(std::size(values)), dtype(dtype_of<detail::NumberIn<Values>>()) {}
  /// `full_shape` has the batch axis, and must last until `run` returns.
  template <detail::Numbers Values>
  InputBuffer(const Values& values, const Shape& full_shape) : InputBuffer(values) {
    shape = &full_shape;
  }

  const void* data;
  size_t size;
  DType dtype;
  const Shape* shape = nullptr;
};

/// Room for an output. It may be larger than that, and must not overlap an input.
struct OutputBuffer {
  template <detail::Numbers Values>
  OutputBuffer(Values&& values)  // NOLINT(bugprone-forwarding-reference-overload): it takes only ranges
      : data(std::data(values)), size(std::size(values)), dtype(dtype_of<detail::NumberIn<Values>>()) {}

  void* data;
  size_t size;
  DType dtype;
};

struct PredictorOptions {
  /// Replaces the model's input shapes, each with its batch axis: to stream single steps, for one.
  std::vector<Shape> input_shapes = {};
  /// Makes each call take the next steps of a sequence, and give the whole sequence's numbers. A layer that cannot do
  /// that is refused.
  bool stateful = false;
  /// The most steps whose keys and values a stream's attention keeps. Default: 8,192, or the model's own number of
  /// steps if that is more. Memory is taken only as the steps come.
  std::optional<int64_t> capacity = {};
  /// Makes each call of a stream give its last step alone, and skip the work that only the others need.
  bool last_step_only = false;
};

/// A handle to a model made ready for serving: its weights as they are now, with batch normalization folded in. Any
/// number of threads may run it, on that one copy. After a thread's first call at a shape, `run` allocates nothing.
class Predictor {
 public:
  explicit Predictor(const Network& model, const PredictorOptions& options = {});
  /// Reads any file that `load_model` opens, or its bytes.
  explicit Predictor(const std::string& path, const PredictorOptions& options = {});
  static Predictor from_bytes(std::span<const std::byte> file, const PredictorOptions& options = {});

  /// The shapes and types of the inputs and outputs. Open lengths are `unknown`.
  Specs inputs() const;
  Specs outputs() const;
  /// The outputs for inputs of these shapes, which it plans for.
  Specs outputs_for(const std::vector<Shape>& input_shapes) const;

  void run(const InputBuffer& input, const OutputBuffer& output) const { run({&input, 1}, {&output, 1}); }
  void run(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) const;
  /// Runs the model on tensors, and allocates the outputs.
  Tensors predict(const TensorList& inputs) const;

  /// A model with state, such as a stateful RNN, goes on from call to call, and its calls take turns. This gives a
  /// predictor with the same weights and plans, and state of its own.
  Predictor new_stream() const;
  /// Sets the state back to what the predictor started with.
  void reset_state() const;
  /// The most steps that a stream takes between resets, by its options and its tables of positions; nothing if it has
  /// no limit. A call that would go past it is refused. No call that fails changes the state.
  std::optional<int64_t> capacity() const;

 private:
  struct State;
  explicit Predictor(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace lamina
