#include "core/model/language_model.h"

#include <lamina/graph/internal/serving.h>

#include <algorithm>
#include <set>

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

/// The model's output for a text that goes through the ids from the largest down, but begins with `first`. From step
/// `changed` on, it has others.
Tensor probed_output(const Model& model, int32_t largest_id, int32_t first, int64_t steps, int64_t changed) {
  const EagerScope outside_traces;
  std::vector<int32_t> ids = {first};
  for (int64_t step = 1; step < steps; ++step)
    ids.push_back(largest_id - static_cast<int32_t>((step + (step < changed ? 0 : 1)) % (int64_t{largest_id} + 1)));
  const Tensor text = ops::broadcast_to(tensor(ids, {1, steps}), {probed_rows_of(model), steps});
  Tensor output = model(converted(text, model.inputs()[0].dtype()), {.training = false});
  model.reset_state();
  require(output.shape()[1] == steps, "a language model needs an output for each token, but {} tokens give {}.", steps,
          output.shape()[1]);
  return output;
}

Dim own_steps_of(const Model& model) { return without_symbols(model.inputs()[0].spec()).shape[1]; }

Graph graph_of_texts(const Model& model, Dim steps) {
  return flat_trace({{{probed_rows_of(model), steps}, model.inputs()[0].dtype()}},
                    [&](const Tensors& x) -> Tensors { return model(x, {.training = false}, {}); });
}

/// Nothing for a model that cannot be streamed.
std::optional<StreamedGraph> stream_of_tokens(const Model& model, int64_t capacity) {
  const Dim steps = own_steps_of(model);
  try {
    return streamed(graph_of_texts(model, steps), {{{probed_rows_of(model), 1}, model.inputs()[0].dtype()}},
                    {.sequences = {true}, .own_steps = steps, .run_steps = 1, .capacity = capacity});
  } catch (const InputError&) {
    return {};
  }
}

/// Whether it is a stream's attention in which a masked step takes the mean of all values. Its masks are its inputs of
/// bool.
bool takes_mean_where_masked(const Node& node) {
  return node.op->name() == "cached_attention" && node.inputs.back().dtype() == DType::boolean &&
         node.op->attributes().take("zeroes_blind_queries") != Config(true);
}

/// The ids that the model may mask: 0, and those next to a number that it compares anything with.
std::set<int32_t> maskable_ids(const Model& model, int32_t largest_id, int64_t steps) {
  std::set<int32_t> ids = {0};
  const Graph graph = graph_of_texts(model, steps);
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty() || node.outputs[0].dtype() != DType::boolean) continue;
    for (const Tensor& input : node.inputs) {
      if (!input.concrete() || input.shape().elements() != 1) continue;
      const auto number = input.item<double>();
      for (const double id : {number - 1, number, number + 1}) {
        if (id >= 0 && id <= largest_id) ids.insert(static_cast<int32_t>(id));
      }
    }
  }
  return ids;
}

[[noreturn]] void refuse_masked_tokens() {
  refuse(
      "the model sees the tokens that it is to predict: at a masked token, attention sees no key, and takes the mean "
      "of all steps, the later ones too. Leave out `mask_zero` or any other mask of tokens. Padding needs none, since "
      "it comes last and gets no loss.");
}

/// No table of positions among its weights has more rows.
int64_t longest_weight_axis(const Model& model) {
  int64_t longest = 0;
  for (const Variable& weight : model.weights()) {
    for (const Dim length : weight.shape()) longest = std::max<int64_t>(longest, length);
  }
  return longest;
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
  // A stream computes each step from that step and the earlier ones. So does its model, except at masked steps.
  if (const std::optional<StreamedGraph> stream = stream_of_tokens(model, 1)) {
    if (std::ranges::any_of(stream->graph.nodes, takes_mean_where_masked)) refuse_masked_tokens();
    return;
  }
  // The graph leaves open what a mask of the user's own hides, for one.
  constexpr int64_t most_probed_steps = 64;
  const int64_t steps = model.inputs()[0].shape()[1].known() ? length : std::min(length, most_probed_steps);
  const DistinctWeights as_if_trained(model);
  const auto looks_ahead = [&](int32_t first, int64_t changed) {
    const auto before = [&](int64_t from) {
      return ops::slice(probed_output(model, largest_id, first, steps, from), {.axis = 1, .stop = changed});
    };
    return changed > 0 && differ_beyond_rounding(before(steps), before(changed));
  };
  for (const int64_t changed : {int64_t{1}, steps / 2, steps - 1}) {
    require(!looks_ahead(largest_id, changed),
            "the model sees the tokens that it is to predict: its outputs change with later tokens. A language model "
            "may only look back, as TransformerDecoder, attention with `use_causal_mask`, a convolution with `padding: "
            "causal` and a forward recurrent layer do.");
  }
  for (const int32_t first : maskable_ids(model, largest_id, steps)) {
    if (looks_ahead(first, 1)) refuse_masked_tokens();
  }
}

int64_t most_steps_of(const Model& model, int32_t largest_id, int64_t wanted) {
  const auto runs = [&](int64_t steps) {
    try {
      probed_output(model, largest_id, largest_id, steps, steps);
    } catch (const InputError&) {
      if (steps == 1) throw;
      return false;
    }
    return true;
  };
  const std::optional<StreamedGraph> stream = stream_of_tokens(model, wanted);
  if (stream && stream->limit) wanted = std::min(wanted, stream->limit->steps);
  // A run's time may be quadratic in its steps, so it goes only as far as a table that no stream has shown may reach.
  constexpr int64_t cheap_steps = 1024;
  const int64_t probed = std::min(wanted, std::max(cheap_steps, stream ? 0 : longest_weight_axis(model) + 1));
  if (runs(probed)) return wanted;
  runs(1);
  int64_t most = 1;
  for (int64_t too_many = probed; too_many - most > 1;) {
    const int64_t middle = (most + too_many) / 2;
    (runs(middle) ? most : too_many) = middle;
  }
  return most;
}

}  // namespace lamina::detail
