#include "serving/token_stream.h"

#include <algorithm>

namespace lamina::detail {
namespace {

/// A longer piece gains little speed, and needs more working memory.
constexpr size_t longest_piece = 256;

Predictor predictor_of_tokens(const Network& model, std::optional<int64_t> capacity) {
  const Specs inputs = specs_of(model.inputs());
  require(inputs.size() == 1 && inputs[0].rank() == 2 &&
              (inputs[0].dtype == DType::int32 || inputs[0].dtype == DType::float32),
          "a language model takes one input of int32 or float32 tokens, (batch, steps), but '{}' takes {}.",
          model.name(), inputs);
  Predictor predictor(model,
                      {.input_shapes = {{1, unknown}}, .stateful = true, .capacity = capacity, .last_step_only = true});
  const Specs outputs = predictor.outputs();
  require(outputs.size() == 1 && outputs[0].dtype == DType::float32 && outputs[0].rank() >= 2 &&
              outputs[0].shape.known() && outputs[0].shape.elements() == outputs[0].shape.back(),
          "a language model gives one output of float32 scores, (batch, steps, vocabulary), but '{}' gives {}.",
          model.name(), specs_of(model.outputs()));
  return predictor;
}

}  // namespace

TokenStream::TokenStream(const Network& model, std::optional<int64_t> capacity)
    : TokenStream(predictor_of_tokens(model, capacity)) {}

TokenStream::TokenStream(Predictor predictor)
    : predictor_(std::move(predictor)),
      token_type_(predictor_.inputs()[0].dtype),
      scores_(int64_t{predictor_.outputs()[0].shape.back()}) {}

TokenStream TokenStream::new_stream() const { return TokenStream(predictor_.new_stream()); }

std::span<float> TokenStream::feed(std::span<const int32_t> tokens) {
  require(!tokens.empty(), "a language model needs at least one token to go on from.");
  const int64_t most = capacity().value_or(INT64_MAX);
  require(std::ssize(tokens) <= most - length_, "the model takes at most {} tokens, got {}.", most,
          length_ + std::ssize(tokens));
  while (!tokens.empty()) {
    const std::span<const int32_t> piece = tokens.first(std::min(tokens.size(), longest_piece));
    if (token_type_ == DType::int32) {
      predictor_.run(piece, scores_);
    } else {
      as_floats_.assign(piece.begin(), piece.end());
      predictor_.run(as_floats_, scores_);
    }
    length_ += std::ssize(piece);
    tokens = tokens.subspan(piece.size());
  }
  return scores_;
}

void TokenStream::reset() {
  predictor_.reset_state();
  length_ = 0;
}

}  // namespace lamina::detail
