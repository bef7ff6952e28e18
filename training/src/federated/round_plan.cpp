#include "federated/round_plan.h"

#include <lamina/graph/container.h>
#include <lamina/graph/device.h>
#include <lamina/graph/internal/functions.h>
#include <lamina/graph/internal/ir.h>

#include <unordered_map>
#include <unordered_set>

#include "core/optimizers/state.h"

namespace lamina::detail {
namespace {

using federated::Computation;
using federated::Type;
using VariableSet = std::unordered_set<const VariableState*>;
using FirstValues = std::unordered_map<const VariableState*, Tensor>;

VariableSet set_of(const Variables& variables) {
  VariableSet set;
  for (const Variable& variable : variables) set.insert(variable.identity());
  return set;
}

void add_filled(FirstValues& values, const Variable& variable, double value) {
  values[variable.identity()] = to_host(ops::full(variable.shape(), value, variable.dtype()));
}

/// As before the first step. The learning rate is not among them: callbacks may set the server's.
FirstValues new_optimizer(const Model& model) {
  OptimizerState& state = model.optimizer().state();
  FirstValues values;
  add_filled(values, state.iterations, 0);
  for (const Variable& weight : model.trainable_weights()) {
    const OptimizerState::WeightState* own = state.find(weight);
    for (size_t i = 0; own != nullptr && i < own->slots.size(); ++i)
      add_filled(values, own->slots[i], own->method.slots[i].first_value);
  }
  for (size_t i = 0; i < state.algorithm.shared.size(); ++i)
    values[state.algorithm.shared[i].identity()] = to_host(state.first_shared_values()[i]);
  return values;
}

Type type_of(const Variables& variables, const std::function<DType(const Variable&)>& dtype_of = &Variable::dtype) {
  std::vector<Type> items;
  items.reserve(variables.size());
  for (const Variable& variable : variables) items.push_back(Type::tensor(variable.shape(), dtype_of(variable)));
  return Type::structure(std::move(items));
}

}  // namespace

RoundPlan::RoundPlan(const Model& model, const ConcreteFunction& step, const ClientStates& states)
    : kept(states.originals()),
      loss(steps_of(model).objective.loss_sum()),
      used(step.variables()),
      written(written_variables(step)),
      container(current_container()) {
  const VariableSet metrics = set_of(steps_of(model).objective.variables()), all_kept = set_of(kept);
  const FirstValues optimizer = new_optimizer(model);
  for (const Variable& variable : used) {
    if (metrics.contains(variable.identity())) {
      fresh.emplace_back(variable, to_host(ops::zeros(variable.shape(), variable.dtype())));
    } else if (const auto slot = optimizer.find(variable.identity()); slot != optimizer.end()) {
      fresh.emplace_back(variable, slot->second);
    } else if (!all_kept.contains(variable.identity())) {
      sent.push_back(variable);
    }
  }
  for (const Variable& variable : written) {
    // As on ranks, state that is a source of its own stays where it is.
    if (sources_of(variable).any() || variable.role() == Role::optimizer_slot) continue;
    const Aggregation aggregation = metrics.contains(variable.identity()) ? Aggregation::sum : variable.aggregation();
    if (aggregation == Aggregation::mean) averaged.push_back(variable);
    if (aggregation == Aggregation::sum) summed.push_back(variable);
    if (aggregation == Aggregation::first_replica) from_first.push_back(variable);
  }
}

void RoundPlan::require_covers(const ConcreteFunction& step) const {
  require(
      step.variables() == used && written_variables(step) == written,
      "federated averaging needs a training step that uses the same variables for every batch, whatever its shape.");
}

Type RoundPlan::client_type() const {
  const Type common = Type::structure({Type::tensor({}, DType::int64), type_of(sent)});
  const Type changes = type_of(summed, [](const Variable&) { return DType::float64; });
  const Type own = Type::structure({type_of(kept), type_of(from_first), Type::tensor(loss.shape(), loss.dtype())});
  return Type::function(Type::structure({common, type_of(kept)}),
                        Type::structure({type_of(averaged, averaged_dtype), changes, own}));
}

Computation RoundPlan::round() const {
  const Computation train = Computation::host(client_function_name, client_type());
  const std::vector<Type>& given = train.type().parameter().items();
  const Computation state =
      Computation::reference("state", Type::structure({Type::at_server(given[0]), Type::at_clients(given[1]),
                                                       Type::at_clients(Type::tensor({}, DType::float64))}));
  const Computation trained =
      federated_map(train, federated_zip(Computation::structure({federated_broadcast(state[0]), state[1]})));

  const Computation answers = Computation::reference("answers", trained.type());
  const Computation answer = Computation::reference("answer", train.type().result());
  const auto part = [&](size_t index) { return federated_map(Computation::lambda(answer, answer[index]), answers); };
  const Computation combined =
      Computation::structure({federated_weighted_mean(part(0), state[2]), federated_sum(part(1)), part(2)});
  return Computation::lambda(state, Computation::block({{"answers", trained}}, combined));
}

}  // namespace lamina::detail
