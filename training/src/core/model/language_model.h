#pragma once

// What makes a model one that predicts the next token.

#include <lamina/training/model.h>

namespace lamina::detail {

/// The target of a place that gets no loss: padding, or a token of a prompt.
inline constexpr int32_t uncounted_token = -1;

/// Whether it takes one input of shape (batch, steps), and gives one output of shape (batch, steps, classes).
bool scores_each_token(const Network& model);

/// Whether these settings have the loss that `compile_for_tokens` gives.
bool has_token_loss(const CompileOptions& options);
/// Gives a model whose encoding predicts tokens the cross-entropy that suits its output, and keeps its other settings.
/// Refuses another loss.
void compile_for_tokens(const Model& model);

/// Refuses a model in which a token changes the outputs of earlier steps. It takes the ids from 0 to `largest_id`, and
/// up to `length` of them.
void require_causal(const Model& model, int32_t largest_id, int64_t length);
/// The most steps, up to `wanted`, on which the model runs. A table of positions limits them, wherever it is.
int64_t most_steps_of(const Model& model, int32_t largest_id, int64_t wanted);

}  // namespace lamina::detail
