#include "report/assessment.h"

#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/datasets/batches.h"
#include "core/model/model_state.h"
#include "report/markup.h"
#include "report/scorer.h"

namespace lamina::detail {
namespace {

/// Without validation rows, a pass over all training rows would cost a third of an epoch.
constexpr int64_t most_training_rows = 5000;
/// For the trivial answer of an output that only inference can line up with its targets.
constexpr int64_t most_inferred_rows = 500;

/// Evenly spread, since files are often sorted by class. A model with a fixed batch size may carry state from one
/// batch to the next, and gets the first ones.
Dataset sample_of(const Dataset& rows, const Model& model, int64_t batch_size, int64_t most) {
  const int64_t count = std::max(most, batch_size);
  if (rows.rows() <= count) return rows;
  if (model.inputs()[0].shape()[0].known()) return rows.take(count / batch_size * batch_size);
  Ints picks;
  for (int64_t i = 0; i < count; ++i) picks.push_back(i * rows.rows() / count);
  return rows.select(picks);
}

/// Each output, and then its mask.
Function<Tensors(const Tensors&)> masked_inference(const Network& network) {
  return function(
      [network](const Tensors& x) {
        Tensors results;
        for (const Tensor& output : network(x, {.training = false}, {})) {
          results.push_back(output);
          results.push_back(output.mask().defined() ? output.mask() : tensor(1, DType::boolean));
        }
        return results;
      },
      {.name = "report_step"});
}

/// A stateful RNN writes in inference, and so does a call that fixes `training`.
void keeping_state(const Model& model, const std::function<void()>& work) {
  std::vector<std::pair<Variable, Tensor>> snapshots;
  for (const LayerVariables& layer : variables_by_path(model)) {
    for (const Variables* variables : {&layer.saved, &layer.unsaved}) {
      for (const Variable& variable : *variables) snapshots.emplace_back(variable, stored_value(variable));
    }
  }
  const auto restore = [&] {
    for (const auto& [variable, value] : snapshots) variable.assign(value);
  };
  try {
    work();
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

ScoredOutput scored_output(const Model& model, size_t index, const Dataset& rows) {
  ScoredOutput output = {model, index, model.output_names().at(index)};
  output.rows = rows.rows();
  const std::optional<Encoding>& encoding = provenance_of(model).encoding();
  if (!encoding) return output;
  if (model.outputs().size() == 1) {
    output.targets = encoding->targets;
  } else if (encoding->targets.size() == model.outputs().size()) {
    output.targets = {encoding->targets[index]};
    output.first_target = index;
  }
  if (output.targets.size() == 1) output.name = output.targets[0].name;
  if (!encoding->source.label_separator.empty()) output.name = encoding->source.target.at(0);
  // A user's map may have changed the targets.
  if (!output.targets.empty() && !rows.state().runs_users_code) output.series = rows.state().series;
  output.forecasts = encoding->forecasts();
  return output;
}

OutputBatch batch_of(const Data& data, size_t output, Shape shape, Tensor mask = {}) {
  const TensorList& weights = data.sample_weight;
  return {data.y.at(output).to_vector<float>(), std::move(shape), std::move(mask),
          weights.empty() ? Tensor() : weights[weights.size() > 1 ? output : 0]};
}

class Assessor {
 public:
  Assessor(const Model& model, const Dataset& scored, int batch_size)
      : model_(model), batch_size_(batch_size), infer_(masked_inference(model)) {
    for (size_t i = 0; i < model.outputs().size(); ++i) {
      const ScoredOutput output = scored_output(model, i, scored);
      for (const auto make : {class_scorer, label_scorer, number_scorer}) {
        if (std::unique_ptr<Scorer> scorer = make(output)) scorers_.emplace_back(i, std::move(scorer));
      }
    }
  }

  bool is_idle() const { return scorers_.empty(); }

  void learn(const Dataset& train) {
    if (needs_inference(train)) {
      infer_on(sample_of(train, model_, batch_size_, most_inferred_rows), [](Scorer& scorer, const OutputBatch& batch) {
        scorer.learn(batch);
        return true;
      });
      return;
    }
    // A user's reader makes the inputs too, which may take long.
    DatasetState rows =
        (train.state().runs_users_code ? sample_of(train, model_, batch_size_, most_training_rows) : train).state();
    // Arrays in memory would come as one piece, whose floats would be a copy of all targets.
    rows.arrays.reset();
    const auto use = [&](const Data& piece) {
      for (const auto& [output, scorer] : scorers_) {
        Shape shape = model_.outputs()[output].shape();
        shape[0] = piece.y.at(output).shape()[0];
        scorer->learn(batch_of(piece, output, shape));
      }
    };
    for_each_piece(Dataset(std::move(rows)), use, /*needs_inputs=*/false);
  }

  /// Gives the number of rows that it has scored.
  int64_t score(const Dataset& rows) {
    return infer_on(rows, [](Scorer& scorer, const OutputBatch& batch) { return scorer.add(batch); });
  }

  void finish(Assessment& assessment) const {
    for (size_t i = 0; i < scorers_.size(); ++i) {
      // Targets may suit several kinds, as classes are numbers too. The first kind says the most.
      if (i == 0 || scorers_[i - 1].first != scorers_[i].first) scorers_[i].second->finish(assessment);
    }
  }

 private:
  /// Whether an output has a mask, or an open length. Only a call shows the mask, so it tries one batch.
  bool needs_inference(const Dataset& train) {
    bool has_steps = false, has_mask = false;
    for (const auto& entry : scorers_) {
      const Shape shape = model_.outputs()[entry.first].shape();
      if (shape.empty() || !Shape(shape.begin() + 1, shape.end()).known()) return true;
      has_steps |= shape.rank() > 2;
    }
    if (!has_steps) return false;
    infer_on(train.take(batch_size_), [&](Scorer& /*scorer*/, const OutputBatch& batch) {
      has_mask |= batch.mask.rank() > 0;
      return true;
    });
    return has_mask;
  }

  /// Drops each scorer for which `use` returns false.
  int64_t infer_on(const Dataset& rows, const std::function<bool(Scorer&, const OutputBatch&)>& use) {
    // A model with a fixed batch size takes only one rank's share.
    const Ranks ranks = model_.inputs()[0].shape()[0].known() ? current_ranks() : Ranks();
    const Ints order = rows.state().drops_remainder ? Ints() : rows_by_length(rows);
    Batches batches(order.empty() ? rows : rows.select(order), batch_size_, model_.inputs(), ranks);
    keeping_state(model_, [&] {
      for (int64_t index = 0; index < batches.count() && !scorers_.empty(); ++index) {
        const Data& data = batches.get(index);
        const Tensors results = infer_(data.x);
        std::erase_if(scorers_, [&](const auto& entry) {
          const Tensor& predictions = results[2 * entry.first];
          if (predictions.rank() == 0 || predictions.shape().elements() == 0) return true;
          OutputBatch batch = batch_of(data, entry.first, predictions.shape(), results[2 * entry.first + 1]);
          batch.predictions = predictions.to_vector<float>();
          batch.inputs = data.x;
          batches.list_rows(index, batch.rows);
          return batch.shape[0] != std::ssize(batch.rows) || !use(*entry.second, batch);
        });
      }
    });
    return batches.rows() / ranks.count;
  }

  const Model& model_;
  int batch_size_;
  Function<Tensors(const Tensors&)> infer_;
  /// Each with the number of its output.
  std::vector<std::pair<size_t, std::unique_ptr<Scorer>>> scorers_;
};

}  // namespace

std::vector<bool> OutputBatch::counted(int64_t positions) const {
  std::vector<bool> counts(positions, true);
  const bool has_step_weights = weights.defined() && weights.shape().elements() > shape[0].code();
  for (const Tensor& factors : {mask, has_step_weights ? weights : Tensor()}) {
    // Both cover the leading axes.
    const std::vector<float> values = factors.defined() ? factors.to_vector<float>() : std::vector<float>();
    if (values.empty() || positions % std::ssize(values) != 0) continue;
    const int64_t share = positions / std::ssize(values);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (values[i] == 0) std::fill_n(counts.begin() + i * share, share, false);
    }
  }
  return counts;
}

Assessment assess(const Model& model, const FitData& data, int batch_size, bool has_training_rows) {
  // The logs have a language model's perplexity, and a table of its tokens would need all logits.
  if (steps_of(model).objective.counts_tokens()) return {};
  const Dataset& all = data.validation ? *data.validation : data.train;
  const Dataset scored = data.validation ? all : sample_of(all, model, batch_size, most_training_rows);
  Assessor assessor(model, scored, batch_size);
  if (assessor.is_idle()) return {};
  if (has_training_rows) assessor.learn(data.train);
  const int64_t rows = assessor.score(scored);
  const std::string noun =
      format_text("{} {}", data.validation ? "validation" : "training", all.state().series ? "window" : "row");
  Assessment assessment = {
      format_text("{}the {}", rows < all.rows() ? grouped(rows) + " of " : "", counted(all.rows(), noun))};
  assessor.finish(assessment);
  return assessment;
}

}  // namespace lamina::detail
