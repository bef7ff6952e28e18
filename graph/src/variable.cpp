#include <lamina/graph/detail/state_ops.h>
#include <lamina/graph/variable.h>

#include "variable_state.h"

namespace lamina {

Variable::Variable(const Tensor& initial_value, VariableOptions options)
    : state_(std::make_shared<detail::VariableState>()) {
  static std::atomic<uint64_t> last_id = 0;
  require(initial_value.concrete(),
          "the variable '{}' needs a first value that is known now, not one computed in a trace. Make it outside the "
          "function, or in a layer's build.",
          options.name);
  options.trainable &= is_floating(initial_value.dtype()) && options.role == Role::weight;
  state_->spec = initial_value.spec();
  state_->options = std::move(options);
  state_->id = ++last_id;
  state_->buffer = detail::buffer_of(initial_value);
}

detail::VariableState& Variable::state() const {
  require(defined(), "this Variable was never made. A layer makes its weights in build, with add_weight.");
  return *state_;
}

const std::string& Variable::name() const { return state().options.name; }
const Spec& Variable::spec() const { return state().spec; }
Role Variable::role() const { return state().options.role; }
Aggregation Variable::aggregation() const { return state().options.aggregation; }
bool Variable::trainable() const { return state().options.trainable && !state_->frozen.get(); }

Tensor Variable::read() const { return record_op(std::make_shared<detail::ReadVariable>(*this), {}); }

void Variable::assign(const Operand& value) const {
  const bool can_freeze = role() == Role::weight || role() == Role::statistic;
  if (can_freeze && detail::inside_layer_call() && state_->frozen.get()) return;
  const Tensor typed =
      value.is_number() ? ops::full(shape(), value.number(), dtype()) : ops::cast(value.tensor(), dtype());
  record_op(std::make_shared<detail::AssignVariables>(Variables{*this}), {typed});
}

namespace detail {

Specs AssignVariables::infer(const Specs& inputs) const {
  for (size_t i = 0; i < variables.size(); ++i) {
    require(inputs.at(i).dtype == variables[i].dtype() && compatible(inputs[i].shape, variables[i].shape()),
            "the variable '{}' holds {}, and cannot take {}.", variables[i].name(), variables[i].spec(), inputs[i]);
  }
  return {};
}

Config AssignVariables::attributes() const {
  Config names = Config::list();
  for (const Variable& variable : variables) names.push_back(variable.name());
  return Config::map({{"variables", names}});
}

void set_frozen(const Variable& variable, bool frozen) { variable.identity()->frozen.set(frozen); }

double first_value(const Variable& variable) {
  VariableState& state = *variable.identity();
  const std::lock_guard lock(state.mutex);
  double value = 0;
  convert_elements(state.buffer.get(), state.spec.dtype, &value, DType::float64, 1);
  return value;
}

Tensor load_variable(const Variable& variable) {
  VariableState& state = *variable.identity();
  const std::lock_guard lock(state.mutex);
  return tensor_over(state.spec, state.buffer);
}

void store_variable(const Variable& variable, const Tensor& value) {
  VariableState& state = *variable.identity();
  const std::lock_guard lock(state.mutex);
  state.buffer = buffer_of(value);
}

}  // namespace detail
}  // namespace lamina
