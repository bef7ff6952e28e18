#pragma once

#include <lamina/training/predictor.h>

#include <span>
#include <vector>

namespace lamina::detail {

/// A language model that reads a text piece by piece, and keeps what it needs of the tokens so far. The model takes
/// tokens of shape (batch, steps), and gives (batch, steps, vocabulary). One thread at a time may use a stream.
class TokenStream {
 public:
  /// Refuses a model that is not causal. `capacity` is that of `PredictorOptions`.
  TokenStream(const Network& model, std::optional<int64_t> capacity);

  /// An empty stream with the same weights and plans. Any thread may ask for one at any time.
  TokenStream new_stream() const;
  void reset();
  /// The most tokens between resets; nothing if the model has no limit.
  std::optional<int64_t> capacity() const { return predictor_.capacity(); }

  /// Reads one token or more, and gives the model's output for the last of them, which lasts until the next call.
  std::span<float> feed(std::span<const int32_t> tokens);

 private:
  explicit TokenStream(Predictor predictor);

  Predictor predictor_;
  DType token_type_;
  int64_t length_ = 0;
  /// The tokens of a piece, for a model that takes them as floats.
  std::vector<float> as_floats_;
  std::vector<float> scores_;
};

}  // namespace lamina::detail
