#include "core/model/language_model.h"

#include <lamina/graph/internal/serving.h>

#include <algorithm>

#include "core/losses/loss_facts.h"
#include "core/losses/scores_in_pieces.h"
#include "core/model/flat_trace.h"
#include "core/model/model_state.h"
#include "core/model/probing.h"

namespace lamina::detail {
namespace {

/// Null unless there is exactly one.
const Loss* only_loss_in(const Losses& losses) {
  if (losses.value) return &*losses.value;
  return losses.items.size() == 1 ? only_loss_in(losses.items[0]) : nullptr;
}

int64_t probed_rows_of(const Model& model) {
  const Dim rows = model.inputs()[0].shape()[0];
  return rows.known() ? int64_t{rows} : 1;
}

/// The model's output for a text that goes through the ids from the largest down. From step `changed` on, it has
/// others.
Tensor probed_output(const Model& model, int32_t largest_id, int64_t steps, int64_t changed) {
  const EagerScope outside_traces;
  std::vector<int32_t> ids;
  for (int64_t step = 0; step < steps; ++step)
    ids.push_back(largest_id - static_cast<int32_t>((step + (step < changed ? 0 : 1)) % (int64_t{largest_id} + 1)));
  const Tensor text = ops::broadcast_to(tensor(ids, {1, steps}), {probed_rows_of(model), steps});
  const Tensor output = model(converted(text, model.inputs()[0].dtype()), {.training = false});
  model.reset_state();
  require(output.shape()[1] == steps, "a language model needs an output for each token, but {} tokens give {}.", steps,
          output.shape()[1]);
  return output;
}

/// A model that can be streamed computes each step from that step and the earlier ones.
bool is_causal_by_graph(const Model& model) {
  const Dim steps = without_symbols(model.inputs()[0].spec()).shape[1];
  const Spec one_step = {{probed_rows_of(model), 1}, model.inputs()[0].dtype()};
  try {
    Graph whole = flat_trace({{{one_step.shape[0], steps}, one_step.dtype}},
                             [&](const Tensors& x) -> Tensors { return model(x, {.training = false}, {}); });
    streamed(std::move(whole), {one_step}, {.sequences = {true}, .own_steps = steps, .run_steps = 1, .capacity = 1});
  } catch (const InputError&) {
    return false;
  }
  return true;
}

}  // namespace

bool scores_each_token(const Network& model) {
  if (model.inputs().size() != 1 || model.outputs().size() != 1) return false;
  const Shape &input = model.inputs()[0].shape(), &output = model.outputs()[0].shape();
  return input.rank() == 2 && output.rank() == 3 && compatible(input[1], output[1]) && output[2].known();
}

bool has_token_loss(const CompileOptions& options) {
  const Loss* loss = only_loss_in(options.loss);
  return loss != nullptr && is_sparse_crossentropy(*loss) && loss->traits().ignore_class == uncounted_token &&
         loss->traits().reduction == Loss::Reduction::mean;
}

void compile_for_tokens(const Model& model) {
  const ModelState& state = model.model_state();
  CompileOptions options = model.compiled() || state.compile_failure ? compile_options_of(model) : CompileOptions();
  const Location where = options.loss.where;
  const Loss* given = only_loss_in(options.loss);
  const bool is_usual = given != nullptr && is_sparse_crossentropy(*given) &&
                        given->traits().reduction == Loss::Reduction::mean &&
                        given->traits().ignore_class.value_or(uncounted_token) < 0;
  if (!is_usual && (options.loss.value || !options.loss.items.empty())) {
    refuse_at(
        where,
        "a language model's loss is the mean sparse_categorical_crossentropy of all its next tokens. Leave 'loss' "
        "out.");
  }
  const bool from_logits = !kind_of(model, 0).is_probability();
  if (state.steps != nullptr && state.steps->objective.counts_tokens() && takes_logits(*given) == from_logits) return;
  options.loss = SparseCategoricalCrossentropy({.from_logits = from_logits, .ignore_class = uncounted_token});
  options.loss.where = where;
  model.compile(options);
}

void require_causal(const Model& model, int32_t largest_id, int64_t length) {
  if (is_causal_by_graph(model)) return;
  // The graph leaves open what a mask of the user's own hides, for one.
  constexpr int64_t most_probed_steps = 64;
  const int64_t steps = model.inputs()[0].shape()[1].known() ? length : std::min(length, most_probed_steps);
  const DistinctWeights as_if_trained(model);
  const Tensor plain = probed_output(model, largest_id, steps, steps);
  for (const int64_t changed : {int64_t{1}, steps / 2, steps - 1}) {
    if (changed == 0) continue;
    const auto before = [&](const Tensor& output) { return ops::slice(output, {.axis = 1, .stop = changed}); };
    require(!differ_beyond_rounding(before(plain), before(probed_output(model, largest_id, steps, changed))),
            "the model sees the tokens that it is to predict: its outputs change with later tokens. A language model "
            "may only look back, as TransformerDecoder, attention with `use_causal_mask`, a convolution with `padding: "
            "causal` and a forward recurrent layer do.");
  }
}

int64_t most_steps_of(const Model& model, int32_t largest_id, int64_t wanted) {
  const auto runs = [&](int64_t steps) {
    try {
      probed_output(model, largest_id, steps, steps);
    } catch (const InputError&) {
      if (steps == 1) throw;
      return false;
    }
    return true;
  };
  if (runs(wanted)) return wanted;
  runs(1);
  int64_t most = 1;
  for (int64_t too_many = wanted; too_many - most > 1;) {
    const int64_t middle = (most + too_many) / 2;
    (runs(middle) ? most : too_many) = middle;
  }
  return most;
}

}  // namespace lamina::detail
