#include "core/checks/value_check.h"

#include <algorithm>
#include <array>

#include "core/checks/data_check.h"
#include "core/checks/run_start.h"
#include "core/checks/suspects.h"
#include "core/losses/loss_facts.h"
#include "core/model/flat_trace.h"
#include "core/model/model_state.h"

namespace lamina::detail {
namespace {

/// Scaled pixels may miss 0 or 1 by their rounding.
constexpr Limits binary_targets = {-1e-5, 1 + 1e-5};
constexpr auto not_binary =
    "but binary cross-entropy needs targets from 0 to 1. Make the two classes 0 and 1, or scale the targets.";

Tensors in_one_list(const Data& data) {
  Tensors all = data.x;
  for (const TensorList* part : {&data.y, &data.sample_weight}) all.insert(all.end(), part->begin(), part->end());
  return all;
}

}  // namespace

class ValueCheck::State {
 public:
  State(Model model, const DatasetState& data)
      : model_(std::move(model)), is_training_(RunStart::is_new_run()), first_(data.first), rows_(data.rows) {
    if (is_training_ && model_.compiled()) {
      for (const std::optional<Loss>& loss : losses_of(model_))
        is_binary_.push_back(loss && is_binary_crossentropy(*loss));
    }
    if (data.picks == nullptr) return;
    picks_.assign(data.picks->begin() + first_, data.picks->begin() + first_ + rows_);
    std::ranges::sort(picks_);
  }

  void check(const NamedData& names, const Data& values) const {
    for (size_t i = 0; i < values.x.size(); ++i) check_array(names.x[i], {values.x}, i);
    // A pass over the targets alone cannot know their masks.
    for (size_t i = 0; !values.x.empty() && i < values.y.size(); ++i)
      check_array(names.y[i], values, values.x.size() + i);
  }

 private:
  /// For each array of `in_one_list`.
  std::vector<Limits> bounds_of(const Data& data) const {
    std::vector<Limits> bounds;
    for (const Tensor& array : in_one_list(data)) bounds.push_back(Limits::of(array.dtype()));
    for (size_t i = 0; i < std::min(data.y.size(), is_binary_.size()); ++i) {
      if (is_binary_[i]) bounds[data.x.size() + i] = binary_targets;
    }
    return bounds;
  }

  bool is_selected(int64_t row) const {
    return picks_.empty() ? row >= first_ && row < first_ + rows_ : std::ranges::binary_search(picks_, row);
  }

  /// `index` counts through the inputs and then the targets.
  void check_array(const NamedArray& name, const Data& data, size_t index) const {
    const Tensor& array = index < data.x.size() ? data.x[index] : data.y[index - data.x.size()];
    const auto source_row = [&](int64_t row) { return name.rows.empty() ? row : name.rows[row]; };
    const std::vector<Limits> bounds = bounds_of(data);
    Ints rows = rows_with_suspects(array, bounds[index]);
    std::erase_if(rows, [&](int64_t row) { return !is_selected(source_row(row)); });
    if (rows.empty()) return;

    // The analysis keeps all values of a pass, so it takes few rows at a time.
    constexpr int64_t piece_elements = 1 << 16, most_rows = 1024;
    const int64_t width = data.x[0].shape().elements() / data.x[0].shape()[0];
    const Dim fixed = model_.inputs()[0].shape()[0];
    const int64_t step =
        fixed.known() ? int64_t{fixed} : std::clamp<int64_t>(piece_elements / (width + 1), 1, most_rows);
    for (int64_t first = 0; first < std::ssize(rows); first += step) {
      Ints piece(rows.begin() + first, rows.begin() + std::min(first + step, std::ssize(rows)));
      if (fixed.known()) piece.resize(step, piece.back());
      const Data batch = Dataset(data).read(piece);
      const bool is_target = index >= data.x.size();
      const std::optional<Suspect> found =
          first_to_arrive(*graph_for(batch), in_one_list(batch), bounds, index,
                          {.stops_at_bounds = !is_target, .counts_gradients = !is_target && is_training_});
      if (!found) continue;
      refuse_at(name.where, "row {} of {} holds {}, {}", source_row(piece[found->row]), name.name, found->text,
                Limits::of(array.dtype()).hold(found->value) ? not_binary : harm_of(*found, is_target));
    }
  }

  /// To the outputs for a batch without targets, and else to the losses.
  std::shared_ptr<const Graph> graph_for(const Data& batch) const {
    const Specs specs = batch_specs(model_, in_one_list(batch));
    const std::lock_guard lock(mutex_);
    auto& [traced_for, graph] = graphs_[batch.y.empty() ? 0 : 1];
    if (graph != nullptr && traced_for == specs) return graph;
    Graph traced = flat_trace(specs, [&](const Tensors& arrays) {
      const auto targets = arrays.begin() + std::ssize(batch.x), weights = targets + std::ssize(batch.y);
      const Data symbolic = {Tensors(arrays.begin(), targets), Tensors(targets, weights),
                             Tensors(weights, arrays.end())};
      Tensors outputs = model_(symbolic.x, {.training = false}, {});
      if (!batch.y.empty()) return losses_for_masks(symbolic, outputs);
      std::ranges::copy(model_.losses(), std::back_inserter(outputs));
      return outputs;
    });
    prune(traced, traced.nodes.size());
    traced_for = specs;
    return graph = std::make_shared<const Graph>(std::move(traced));
  }

  /// Which targets count follows from the outputs' masks, so constants can spare the pass through the model.
  Tensors losses_for_masks(const Data& batch, const Tensors& outputs) const {
    Tensors losses;
    for (size_t i = 0; i < batch.y.size(); ++i) {
      const Tensor stand_in = ops::full(outputs[i].shape(), 0.25, outputs[i].dtype()).with_mask(outputs[i].mask());
      const Tensor loss = steps_of(model_).objective.loss_of(i, batch, stand_in);
      if (loss.defined()) losses.push_back(loss);
    }
    return losses;
  }

  Model model_;
  bool is_training_;
  /// For each output of a model in training: whether its loss is a binary cross-entropy.
  std::vector<bool> is_binary_;
  /// The selected rows: sorted `picks_`, or without those a range.
  int64_t first_, rows_;
  Ints picks_;
  mutable std::mutex mutex_;
  mutable std::array<std::pair<Specs, std::shared_ptr<const Graph>>, 2> graphs_;
};

ValueCheck::ValueCheck(const Model& model, const DatasetState& data)
    : state_(RunStart::is_resumed_run() ? nullptr : std::make_shared<const State>(model, data)) {}

void ValueCheck::operator()(const NamedData& names, const Data& values) const {
  if (state_ != nullptr) state_->check(names, values);
}

}  // namespace lamina::detail
