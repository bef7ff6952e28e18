// What all optimizers do around their rules, in Keras's order: accumulate, clip, decay, update, average, constrain.

#include <lamina/graph/control_flow.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/graph/processes.h>

#include <numeric>

#include "core/optimizers/loss_scale.h"
#include "core/optimizers/state.h"

namespace lamina {
namespace {

using detail::OptimizerSettings;
using detail::OptimizerState;
using detail::Reach;
using WeightState = OptimizerState::WeightState;

/// A gradient with what is still to be done to its values. Doing it at once would make a sparse one dense.
struct Gradient {
  const WeightState* owner;
  Tensor raw;
  double divisor = 1;
  Tensor loss_scale = {}, factor = {};
  double limit = 0;

  /// For `raw`, or a block of its rows.
  Tensor finished(Tensor values) const {
    if (divisor != 1) values = values / divisor;
    if (loss_scale.defined()) values = values / loss_scale;
    if (factor.defined()) values = values * factor;
    return limit > 0 ? ops::clip(values, -limit, limit) : values;
  }
};

/// Every write of a step goes through it. A step that is left out writes the old values back: a `cond` around it would
/// keep a GPU from capturing the step.
struct Gate {
  /// Undefined where no step is left out.
  Tensor is_open;

  Tensor pass(const Tensor& next, const Tensor& old) const {
    return is_open.defined() ? ops::where(is_open, next, old) : next;
  }
  void assign(const Variable& variable, const Tensor& next) const {
    variable.assign(is_open.defined() ? ops::where(is_open, next, variable) : next);
  }
};

/// What all weights' updates in one step share. `number` counts from 1.
struct StepSettings {
  Tensor rate, number;
  Gate gate;
};

/// Exact for any count of steps: the remainder of float32's estimate is small enough to be divided exactly.
Tensor floor_divide(const Tensor& count, int divisor) {
  const auto estimate = [&](const Tensor& x) { return ops::cast(ops::floor(x / divisor), DType::int64); };
  const Tensor rough = estimate(count);
  return rough + estimate(count - rough * divisor);
}

Tensor is_multiple(const Tensor& count, int of) { return ops::equal(floor_divide(count, of) * of, count); }

Tensor squared_norm(const Gradient& gradient) {
  const Tensor& raw = gradient.raw;
  if (!sparse_rows(raw)) return ops::sum(ops::square(gradient.finished(raw)));
  Ints row_axes(raw.rank() - 1);
  std::iota(row_axes.begin(), row_axes.end(), 1);
  const auto of_rows = [&](const Tensor& block, const Tensors&) -> Tensors {
    const Tensor squares = ops::square(gradient.finished(block));
    return {row_axes.empty() ? squares : ops::sum(squares, {.axis = row_axes})};
  };
  return ops::sum(prim::step_by_rows(of_rows, raw, {ops::zeros({raw.shape()[0]}, raw.dtype())}, true)[0]);
}

void clip(std::vector<Gradient>& gradients, const OptimizerSettings& settings) {
  const auto shrinking = [](const Tensor& squares, double most) {
    return most / ops::maximum(ops::sqrt(squares), most);
  };
  if (const double most = settings.global_clipnorm.value_or(0); most > 0) {
    Tensor total = tensor(0);
    for (const Gradient& gradient : gradients) total = total + squared_norm(gradient);
    const Tensor factor = shrinking(total, most);
    for (Gradient& gradient : gradients) gradient.factor = ops::cast(factor, gradient.raw.dtype());
  }
  for (Gradient& gradient : gradients) {
    if (const double most = settings.clipnorm.value_or(0); most > 0)
      gradient.factor = shrinking(squared_norm(gradient), most);
    gradient.limit = settings.clipvalue.value_or(0);
  }
}

/// The path of the weight's layer, or the name of a weight without one.
std::string owner_of(const Variable& weight) {
  const std::string& path = detail::weight_path(weight);
  return path.substr(0, path.rfind('/'));
}

void update_weight(OptimizerState& state, const Gradient& gradient, const StepSettings& update) {
  const WeightState& own = *gradient.owner;
  const detail::OriginScope origin(detail::Origin::Kind::function, owner_of(own.weight));
  const detail::Method& method = own.method;
  const double decay =
      state.is_excluded(own.weight) ? 0 : method.weight_decay.value_or(state.settings.weight_decay.value_or(0));
  const Tensor rate = ops::cast(update.rate, own.weight.dtype()), number = ops::cast(update.number, own.weight.dtype());
  const auto step = [&](const Tensor& raw, const Tensors& old) {
    // Decay is a step down the weight itself, for which there is a kernel of one pass.
    const Tensor weight = decay > 0 ? Tensor(record(prim::SgdStep{}, {old[0], old[0], rate * decay})) : old[0];
    Tensors updated = method.rule({weight, gradient.finished(raw), {old.begin() + 1, old.end()}, rate, number});
    require(updated.size() == old.size(), "the optimizer's rule must give {} tensors, got {}.", old.size(),
            updated.size());
    for (size_t i = 0; i < old.size(); ++i) updated[i] = update.gate.pass(updated[i], old[i]);
    return updated;
  };

  Tensors old = {own.weight};
  old.insert(old.end(), own.slots.begin(), own.slots.end());
  const Tensors updated =
      method.reach == Reach::all_rows
          ? step(gradient.raw, old)
          : prim::step_by_rows(step, gradient.raw, old, method.reach == Reach::own_row_if_touched && decay == 0);
  own.weight.assign(updated[0]);
  for (size_t i = 0; i < own.slots.size(); ++i) own.slots[i].assign(updated[1 + i]);
}

void update_shared(const detail::Algorithm& algorithm, const StepSettings& update) {
  if (!algorithm.begin_update) return;
  if (!update.gate.is_open.defined()) return algorithm.begin_update(update.number);
  const Tensors old(algorithm.shared.begin(), algorithm.shared.end());
  algorithm.begin_update(update.number);
  for (size_t i = 0; i < old.size(); ++i) algorithm.shared[i].assign(update.gate.pass(algorithm.shared[i], old[i]));
}

void update_all(OptimizerState& state, std::vector<Gradient> gradients, const StepSettings& update) {
  clip(gradients, state.settings);
  update_shared(state.algorithm, update);
  for (const Gradient& gradient : gradients) update_weight(state, gradient, update);
}

void accumulate(const Gradient& gradient, const Gate& gate) {
  const Variable& sum = gradient.owner->accumulator;
  const auto add = [&](const Tensor& raw, const Tensors& old) -> Tensors {
    return {gate.pass(old[0] + gradient.finished(raw), old[0])};
  };
  sum.assign(prim::step_by_rows(add, gradient.raw, {sum}, true)[0]);
}

void update_from_sums(OptimizerState& state, std::vector<Gradient> gradients, int steps, const StepSettings& update) {
  for (Gradient& gradient : gradients)
    gradient = {gradient.owner, gradient.owner->accumulator, static_cast<double>(steps)};
  update_all(state, gradients, update);
  for (const Gradient& gradient : gradients)
    update.gate.assign(gradient.owner->accumulator, ops::zeros_like(gradient.raw));
}

/// `updates` counts those before this step.
void average(OptimizerState& state, const Variables& weights, const Tensor& updates, const Gate& gate) {
  const int frequency = state.settings.ema_overwrite_frequency.value_or(0);
  const Tensor overwrites = frequency > 0 ? is_multiple(updates + 1, frequency) : Tensor();
  for (const Variable& weight : weights) {
    const Variable& average = state.of(weight).average;
    const Tensor momentum = ops::cast(ops::not_equal(updates, 0), weight.dtype()) * state.settings.ema_momentum;
    gate.assign(average, momentum * average + (1 - momentum) * weight);
    if (overwrites.defined()) gate.assign(weight, ops::where(overwrites, average, weight));
  }
}

void constrain(const Variable& weight, const Gate& gate) {
  const Tensor free = weight, constrained = weight.constrained(free);
  if (constrained.identity() != free.identity()) weight.assign(gate.pass(constrained, free));
}

}  // namespace

void Optimizer::apply(const Tensors& gradients, const Variables& weights) const {
  require(gradients.size() == weights.size(), "the optimizer got {} gradients for {} weights.", gradients.size(),
          weights.size());
  const detail::OriginScope origin(detail::Origin::Kind::function, "optimizer");
  OptimizerState& state = *state_;
  std::vector<Gradient> given;
  Tensors of_batch;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!gradients[i].defined()) continue;
    require(compatible(gradients[i].shape(), weights[i].shape()),
            "the weight '{}' has shape {}, but its gradient has {}.", weights[i].name(), weights[i].shape(),
            gradients[i].shape());
    const DType dtype = weights[i].dtype();
    of_batch.push_back(replica_mean(ops::cast(gradients[i], dtype)));
    Gradient& gradient = given.emplace_back(Gradient{&state.of(weights[i]), of_batch.back()});
    if (loss_scale_ != nullptr) {
      gradient.loss_scale = ops::cast(loss_scale_->scale, dtype);
    } else {
      gradient.divisor = state.settings.loss_scale_factor.value_or(1);
    }
  }
  state.was_applied = true;

  // As in Keras, a schedule counts all steps, while rules and averages count updates.
  const int steps = state.settings.gradient_accumulation_steps.value_or(0);
  const Tensor count = iterations(), rate = current_learning_rate();
  const Tensor updates = steps > 0 ? floor_divide(count, steps) : count;
  const Gate gate = {loss_scale_ != nullptr ? detail::all_finite(of_batch) : Tensor()};
  const StepSettings update = {rate, updates + 1, gate};
  if (steps > 0) {
    for (const Gradient& gradient : given) accumulate(gradient, gate);
    cond(
        is_multiple(count + 1, steps), [&] { update_from_sums(state, given, steps, update); }, [] {});
  } else {
    update_all(state, given, update);
  }
  if (state.settings.use_ema) average(state, weights, updates, gate);
  for (const Gradient& gradient : given) constrain(gradient.owner->weight, gate);
  iterations().assign(gate.pass(count + 1, count));
  if (loss_scale_ != nullptr) loss_scale_->adjust(gate.is_open);
}

Tensor Optimizer::scale_loss(const Tensor& loss) const {
  if (loss_scale_ != nullptr) return loss * ops::cast(loss_scale_->scale, loss.dtype());
  const double factor = state_->settings.loss_scale_factor.value_or(1);
  return factor != 1 ? loss * factor : loss;
}

void Optimizer::finalize_variable_values(const Variables& weights) const {
  for (const Variable& weight : weights) {
    const WeightState* own = state_->find(weight);
    if (own == nullptr || !own->average.defined() || !weight.trainable()) continue;
    // Before the first step there is no average.
    weight.assign(ops::where(iterations() > 0, own->average, weight));
  }
}

}  // namespace lamina
