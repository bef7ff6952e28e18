#include "core/optimizers/saved_state.h"

#include <algorithm>

#include "core/optimizers/loss_scale.h"
#include "core/optimizers/state.h"

namespace lamina::detail {
namespace {

// A LossScaleOptimizer's group has a count and a learning rate that stay 0, then its own two variables once it has made
// a step, then those of the inner optimizer, which has its own group too.
constexpr auto outer_path = "optimizer", inner_path = "optimizer/inner_optimizer";
constexpr size_t idle_values = 2;
constexpr auto untracked_path = "optimizer/untracked";

/// Inside a LossScaleOptimizer, Keras loses track of Nadam's shared variable and of Adafactor's unused integers, and
/// refuses state that has them. So they are dropped, and shared variables are saved where Keras does not look.
void keep_tracked(Variables& variables, const OptimizerState& state) {
  variables.resize(variables.size() - state.algorithm.shared.size());
  std::erase_if(variables,
                [&](const Variable& each) { return each != state.iterations && !is_floating(each.dtype()); });
}

bool has_stepped(const Optimizer& optimizer) {
  if (optimizer.iterations().item<int64_t>() > 0) return true;
  // All steps so far may have been left out.
  const LossScale* scaling = optimizer.loss_scale();
  return scaling != nullptr && scaling->scale.item<float>() != static_cast<float>(scaling->initial_scale);
}

bool fit(const Variables& variables, const Tensors& values) {
  return std::equal(variables.begin(), variables.end(), values.begin(), values.end(),
                    [](const Variable& variable, const Tensor& value) { return variable.shape() == value.shape(); });
}

/// The values of LossScale::variables; none if the file lacks them.
Tensors saved_loss_scale(const io::Weights& file) {
  const auto inner = file.find(inner_path);
  const Tensors& all = file.at(outer_path).values;
  if (inner == file.end() || all.size() <= idle_values + inner->second.values.size()) return {};
  return {all.begin() + idle_values, all.end() - std::ssize(inner->second.values)};
}

/// The slots in the order of Keras 2's optimizers.
Variables keras2_slots(OptimizerState& state, const Variables& weights, bool has_keras3_order) {
  Variables slots;
  if (has_keras3_order || state.description.class_name() == "Ftrl") {
    slots = state.variables(weights);
    slots.erase(slots.begin(), slots.begin() + std::ssize(state.counters()));
    keep_tracked(slots, state);
    return slots;
  }
  for (size_t slot = 0; !weights.empty() && slot < state.of(weights[0]).slots.size(); ++slot) {
    for (const Variable& weight : weights) slots.push_back(state.of(weight).slots.at(slot));
  }
  return slots;
}

/// Most of Keras 2's files lack Nadam's product of momenta, which follows from the count of steps.
void replay_shared_updates(const OptimizerState& state) {
  // By then the product has vanished beside 1, even for a `beta_1` of 0.99.
  constexpr int64_t most_steps = 2000;
  const int64_t steps = std::min(state.iterations.item<int64_t>(), most_steps);
  for (int64_t step = 1; step <= steps; ++step) state.algorithm.begin_update(tensor(static_cast<double>(step)));
}

}  // namespace

Variables own_variables(const Optimizer& optimizer) {
  Variables all = optimizer.loss_scale() != nullptr ? optimizer.loss_scale()->variables() : Variables();
  for (const Variable& variable : optimizer.state().variables({})) all.push_back(variable);
  return all;
}

void write_optimizer_state(io::Weights& file, const Optimizer& optimizer, const Variables& weights, bool always_slots) {
  OptimizerState& state = optimizer.state();
  const bool with_slots = always_slots || has_stepped(optimizer);
  const LossScale* scaling = optimizer.loss_scale();
  Variables variables = with_slots ? state.variables(weights) : state.counters();
  if (scaling != nullptr && with_slots) {
    keep_tracked(variables, state);
    const Variables& shared = state.algorithm.shared;
    if (!shared.empty()) file[untracked_path] = {"untracked", {shared.begin(), shared.end()}};
  }
  const Config arguments = state.description.arguments();
  io::VariableGroup inner = {arguments.find("name") != nullptr ? arguments.at("name").as_text() : "optimizer",
                             {variables.begin(), variables.end()}};
  if (scaling == nullptr) {
    file[outer_path] = std::move(inner);
    return;
  }

  Tensors values = {tensor(0, DType::int64), tensor(0)};
  if (with_slots) values.insert(values.end(), {scaling->good_steps.read(), scaling->scale.read()});
  values.insert(values.end(), inner.values.begin(), inner.values.end());
  file[outer_path] = {scaling->name, std::move(values)};
  file[inner_path] = std::move(inner);
}

bool has_optimizer_state(const io::Weights& file) { return file.contains(outer_path); }

bool add_optimizer_state(Restoration& restoration, const Optimizer& optimizer, const Variables& weights,
                         const io::Weights& file) {
  if (!has_optimizer_state(file)) return true;
  OptimizerState& state = optimizer.state();
  Tensors values = file.at(file.contains(inner_path) ? inner_path : outer_path).values;
  const bool has_slots = values.size() > state.counters().size();
  Variables variables = has_slots ? state.variables(weights) : state.counters();
  // An inner optimizer that Keras built before it was wrapped has them all.
  if (has_slots && file.contains(inner_path) && values.size() < variables.size()) {
    keep_tracked(variables, state);
    variables.insert(variables.end(), state.algorithm.shared.begin(), state.algorithm.shared.end());
    const Tensors& shared =
        file.contains(untracked_path) ? file.at(untracked_path).values : state.first_shared_values();
    values.insert(values.end(), shared.begin(), shared.end());
  }
  const LossScale* scaling = optimizer.loss_scale();
  const Tensors scale = scaling != nullptr ? saved_loss_scale(file) : Tensors();
  if (!fit(variables, values) || (!scale.empty() && !fit(scaling->variables(), scale))) return false;

  restoration.add(variables, values, "the optimizer");
  if (!has_slots) restoration.add_last([optimizer] { optimizer.state().reset_slots(); });
  if (!scale.empty()) {
    restoration.add(scaling->variables(), scale, "the loss scale");
  } else if (scaling != nullptr) {
    restoration.add_last([optimizer] { optimizer.loss_scale()->reset(); });
  }
  return true;
}

bool add_keras2_optimizer_state(Restoration& restoration, const Optimizer& optimizer, const Variables& weights,
                                const io::Keras2Optimizer& saved) {
  OptimizerState& state = optimizer.state();
  Variables variables = saved.slots.empty() ? Variables() : keras2_slots(state, weights, saved.has_keras3_order);
  Tensors values = saved.slots;
  // Some releases keep a slot that does nothing: SGD's without momentum, and Adam's third without `amsgrad`.
  const std::string& name = state.description.class_name();
  if ((name == "SGD" || name == "Adam") && values.size() == variables.size() + weights.size())
    values.resize(variables.size());
  if (saved.iterations.defined()) {
    variables.push_back(state.iterations);
    values.push_back(saved.iterations);
  }
  if (saved.momentum_product.defined() && !state.algorithm.shared.empty()) {
    variables.push_back(state.algorithm.shared[0]);
    values.push_back(saved.momentum_product);
  }
  if (!fit(variables, values)) return false;
  restoration.add(variables, values, "the optimizer");
  if (!saved.momentum_product.defined() && state.algorithm.begin_update)
    restoration.add_last([optimizer] { replay_shared_updates(optimizer.state()); });
  return true;
}

CompileOptions with_saved_loss_scaling(CompileOptions options, const io::Weights& file) {
  if (!options.optimizer || options.optimizer->loss_scale() != nullptr || !has_optimizer_state(file)) return options;
  if (file.contains(inner_path)) {
    options.optimizer = LossScaleOptimizer({.inner_optimizer = options.optimizer});
  } else {
    options.auto_scale_loss = false;
  }
  return options;
}

}  // namespace lamina::detail
