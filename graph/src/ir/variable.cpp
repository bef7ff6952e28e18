#include <lamina/graph/variable.h>

#include "ir/narrow_storage.h"
#include "ir/state_ops.h"
#include "ir/variable_state.h"
#include "ir/weight_path.h"

namespace lamina {
namespace {

/// In eager code, keeps other threads from writing between a read and the write that follows from it.
std::unique_lock<std::recursive_timed_mutex> lock_if_eager(detail::VariableState& state) {
  return detail::Trace::active() == nullptr ? std::unique_lock(state.writer)
                                            : std::unique_lock<std::recursive_timed_mutex>();
}

}  // namespace

Variable::Variable(const Tensor& initial_value, VariableOptions options) {
  const Tensor value = initial_value.concrete() ? initial_value : detail::Trace::constant_value(initial_value);
  require(value.defined(),
          "the variable '{}' needs a first value that is known now, not one that depends on a trace's inputs or state. "
          "Make it outside the function, or in a layer's build.",
          options.name);
  options.trainable &= is_floating(value.dtype()) && options.role == Role::weight;
  const auto fresh = std::make_shared<detail::VariableState>();
  fresh->spec = value.spec();
  fresh->options = options;
  fresh->buffer = detail::buffer_of(value);
  state_ = std::static_pointer_cast<detail::VariableState>(
      detail::place(fresh, {"variable", options.name, options.container, options.shared}));
  ++state_->construction_count;
  if (!options.shared) detail::Trace::note_new_variable(format_text("the variable '{}'", options.name));
  if (state_ == fresh) return;

  require(spec() == value.spec(), "{} holds {}, not {}.", state_->description(), spec(), value.spec());
  const std::lock_guard lock(state_->mutex);
  if (!state_->has_value()) state_->buffer = fresh->buffer;
}

detail::VariableState& Variable::state() const {
  require(defined(), "this Variable was never made. A layer makes its weights in build, with add_weight.");
  return *state_;
}

const std::string& Variable::name() const { return state().name; }
const std::string& Variable::container() const { return state().container; }
const Spec& Variable::spec() const { return state().spec; }
Role Variable::role() const { return state().options.role; }
Aggregation Variable::aggregation() const {
  return state().options.aggregation.value_or(role() == Role::metric ? Aggregation::sum : Aggregation::mean);
}
bool Variable::trainable() const { return state().options.trainable && !state_->frozen.get(); }

bool Variable::initialized() const {
  if (detail::is_narrow(*this)) return state_->narrow.initialized();
  const std::lock_guard lock(state().mutex);
  return state_->has_value();
}

Tensor Variable::read() const {
  if (detail::is_narrow(*this)) return ops::cast(state_->narrow.read(), dtype());
  return record_op(std::make_shared<detail::ReadVariable>(*this), {});
}

Tensor Variable::constrained(const Tensor& value) const {
  return state().options.constraint ? state_->options.constraint(value) : value;
}

void Variable::assign(const Operand& value) const {
  const bool can_freeze = role() == Role::weight || role() == Role::statistic;
  if (can_freeze && detail::inside_layer_call() && state_->frozen.get()) return;
  if (!value.is_number() && detail::assign_narrow(*this, value.tensor())) return;
  detail::widen(*this);
  const Tensor typed =
      value.is_number() ? ops::full(shape(), value.number(), dtype()) : ops::cast(value.tensor(), dtype());
  record_op(std::make_shared<detail::AssignVariables>(Variables{*this}), {typed});
}

void Variable::assign_add(const Operand& value) const {
  const auto lock = lock_if_eager(state());
  assign(read() + value);
}

void Variable::assign_sub(const Operand& value) const {
  const auto lock = lock_if_eager(state());
  assign(read() - value);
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

void set_frozen(const Variable& variable, bool frozen) {
  if (!frozen) widen(variable);
  variable.identity()->frozen.set(frozen);
}

const std::string& weight_path(const Variable& weight) {
  return weight.identity()->path.empty() ? weight.name() : weight.identity()->path;
}
void set_weight_path(const Variable& weight, std::string path) { weight.identity()->path = std::move(path); }

}  // namespace detail
}  // namespace lamina
