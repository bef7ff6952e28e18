// An optimizer's settings and variables. step.cpp has what it does with them.

#include <lamina/graph/container.h>
#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/optimizers/loss_scale.h"
#include "core/optimizers/state.h"

namespace lamina {
namespace detail {
namespace {

OptimizerSettings settings_in(const Config& description) {
  const Config arguments = description.arguments();
  const std::string& owner = description.class_name();
  Config common = write_options(OptimizerSettings{});
  for (const std::string& key : arguments.keys()) {
    if (common.find(key) != nullptr) common.set(key, arguments.at(key));
  }
  auto settings = read_options<OptimizerSettings>(common, owner);

  std::vector<std::string> clips;
  for (const char* name : {"clipnorm", "clipvalue", "global_clipnorm"}) {
    if (!common.at(name).is_null()) clips.emplace_back(name);
  }
  require(clips.size() <= 1, "{} takes one way of clipping, got {}.", owner, clips);
  require(settings.gradient_accumulation_steps != 1,
          "{}'s 'gradient_accumulation_steps' must be at least 2, got 1. Leave it out to update at every step.", owner);
  return settings;
}

}  // namespace

Variable state_variable(const Tensor& value, std::string name) {
  return Variable(value, {.name = std::move(name), .role = Role::optimizer_slot});
}

OptimizerState::OptimizerState(Config description, const LearningRate& rate, Algorithm algorithm)
    : description(std::move(description)),
      settings(settings_in(this->description)),
      algorithm(std::move(algorithm)),
      iterations(state_variable(tensor(0, DType::int64), "iteration")),
      schedule(rate.schedule) {
  const std::string& owner = this->description.class_name();
  require(rate.value >= 0 && std::isfinite(rate.value), "{}'s 'learning_rate' must be at least 0, got {}.", owner,
          rate.value);
  if (!schedule) learning_rate = state_variable(tensor(rate.value), "learning_rate");
  const EagerScope outside_traces;
  first_shared_values_.assign(this->algorithm.shared.begin(), this->algorithm.shared.end());
  exclude({}, settings.exclude_from_weight_decay);
  this->description.find(owner)->take("exclude_from_weight_decay");
}

Variables OptimizerState::WeightState::variables() const {
  Variables all = slots;
  for (const Variable& variable : {average, accumulator}) {
    if (variable.defined()) all.push_back(variable);
  }
  return all;
}

void OptimizerState::WeightState::reset() const {
  for (size_t i = 0; i < slots.size(); ++i) slots[i].assign(method.slots[i].first_value);
  if (average.defined()) average.assign(weight);
  if (accumulator.defined()) accumulator.assign(0);
}

void OptimizerState::defer(std::function<void()> fill) {
  const std::lock_guard lock(mutex_);
  fill_slots_ = std::move(fill);
}

const OptimizerState::WeightState* OptimizerState::find(const Variable& weight) {
  const std::lock_guard lock(mutex_);
  if (fill_slots_) {
    const EagerScope outside_traces;
    fill_slots_();
    fill_slots_ = nullptr;
  }
  const auto found = weights_.find(weight.identity());
  return found != weights_.end() ? &found->second : nullptr;
}

const OptimizerState::WeightState& OptimizerState::of(const Variable& weight) {
  if (const WeightState* known = find(weight)) return *known;
  require(
      !is_storage_type(weight.dtype()),
      "the weight '{}' is {}, a storage type, in which an optimizer's small steps would be lost. Make it {}, or not "
      "trainable.",
      weight.name(), weight.dtype(), arithmetic_type(weight.dtype()));
  const EagerScope outside_traces;
  const ContainerScope container(weight.container());
  const auto variable = [&](const Tensor& value, const std::string& name) {
    return state_variable(value, weight.name() + "_" + name);
  };
  const auto filled = [](const Spec& spec, double value) {
    return PlaceholderScope::applies_to(spec) ? placeholder(spec) : ops::full(spec.shape, value, spec.dtype);
  };
  WeightState made{weight, algorithm.method_for(weight), {}};
  for (const Slot& slot : made.method.slots)
    made.slots.push_back(variable(filled(slot.spec.value_or(weight.spec()), slot.first_value), slot.name));
  // Zeros, as in Keras, would drag down a weight that joins after the first step.
  if (settings.use_ema) made.average = variable(weight, "average");
  if (settings.gradient_accumulation_steps > 0)
    made.accumulator = variable(filled(weight.spec(), 0), "gradient_accumulator");
  const std::lock_guard lock(mutex_);
  return weights_.try_emplace(weight.identity(), std::move(made)).first->second;
}

Variables OptimizerState::counters() const {
  return schedule ? Variables{iterations} : Variables{iterations, learning_rate};
}

Variables OptimizerState::variables(const Variables& weights) {
  constexpr int averages = -2, accumulators = -1;
  std::map<int, Variables> groups;
  for (const Variable& weight : weights) {
    const WeightState& own = of(weight);
    if (own.average.defined()) groups[averages].push_back(own.average);
    if (own.accumulator.defined()) groups[accumulators].push_back(own.accumulator);
    for (size_t i = 0; i < own.slots.size(); ++i) groups[own.method.slots[i].group].push_back(own.slots[i]);
  }
  Variables all = counters();
  for (const auto& entry : groups) all.insert(all.end(), entry.second.begin(), entry.second.end());
  all.insert(all.end(), algorithm.shared.begin(), algorithm.shared.end());
  return all;
}

void OptimizerState::reset_slots() {
  const EagerScope outside_traces;
  for (size_t i = 0; i < algorithm.shared.size(); ++i) algorithm.shared[i].assign(first_shared_values_[i]);
  const std::lock_guard lock(mutex_);
  fill_slots_ = nullptr;
  for (const auto& entry : weights_) {
    if (entry.second.weight.initialized()) entry.second.reset();
  }
}

void OptimizerState::exclude(const Variables& weights, const std::vector<std::string>& names) {
  require(!was_applied, "exclude_from_weight_decay must come before the optimizer's first step.");
  const std::lock_guard lock(mutex_);
  if (!names.empty()) excluded_names_.push_back(name_filter(names, "exclude_from_weight_decay"));
  excluded_weights_.insert(excluded_weights_.end(), weights.begin(), weights.end());
  exclusion_texts_.insert(exclusion_texts_.end(), names.begin(), names.end());
  for (const Variable& weight : weights)
    exclusion_texts_.push_back(format_text("{} {}", weight.name(), weight.shape()));
}

Config OptimizerState::exclusions() {
  const std::lock_guard lock(mutex_);
  return exclusion_texts_.empty() ? Config() : write_value(exclusion_texts_);
}

bool OptimizerState::is_excluded(const Variable& weight) {
  const std::lock_guard lock(mutex_);
  return std::find(excluded_weights_.begin(), excluded_weights_.end(), weight) != excluded_weights_.end() ||
         std::any_of(excluded_names_.begin(), excluded_names_.end(),
                     [&](const NameFilter& matches) { return matches(weight.name()); });
}

}  // namespace detail

Optimizer::Optimizer(const char* name) : Optimizer(from_config(name)) {}
Optimizer Optimizer::from_config(const Config& config) { return optimizer_registry().make(config); }

Optimizer::Optimizer(Config description, const std::vector<std::string>& slot_names, Rule rule) {
  detail::Method method{{}, std::move(rule)};
  for (const std::string& name : slot_names) method.slots.push_back({name});
  const auto rate = LearningRate::from_config(description.arguments().at("learning_rate"));
  state_ = std::make_shared<detail::OptimizerState>(std::move(description), rate, for_all_weights(std::move(method)));
}

void Optimizer::exclude_from_weight_decay(const Variables& weights, const std::vector<std::string>& names) const {
  state_->exclude(weights, names);
}

const Variable& Optimizer::learning_rate() const {
  require(!state_->schedule,
          "the learning rate of {} follows a schedule, so it cannot be set. current_learning_rate reads it.",
          state_->description.class_name());
  return state_->learning_rate;
}

Tensor Optimizer::current_learning_rate() const {
  return state_->schedule ? (*state_->schedule)(iterations()) : state_->learning_rate.read();
}

const Variable& Optimizer::iterations() const { return state_->iterations; }
Variables Optimizer::slots(const Variable& weight) const { return state_->of(weight).variables(); }
bool Optimizer::has_slots(const Variable& weight) const { return state_->find(weight) != nullptr; }

Config Optimizer::config() const {
  const detail::EagerScope outside_traces;
  Config description = state_->description;
  if (!state_->schedule)
    description.find(description.class_name())->set("learning_rate", learning_rate().item<double>());
  return loss_scale_ != nullptr ? loss_scale_->config(std::move(description)) : description;
}

}  // namespace lamina
