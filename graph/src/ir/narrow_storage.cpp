#include "ir/narrow_storage.h"

#include <algorithm>
#include <utility>

#include "ir/variable_state.h"
#include "ir/weight_path.h"

namespace lamina::detail {
namespace {

thread_local bool narrows_unfrozen = false;

}  // namespace

void allow_narrow(const Variable& weight) { weight.identity()->may_be_narrow = weight.dtype() == DType::float32; }

bool is_narrow(const Variable& weight) {
  return weight.defined() && weight.identity()->may_be_narrow && weight.identity()->is_narrow.get();
}

Tensor stored_value(const Variable& weight) { return (is_narrow(weight) ? weight.identity()->narrow : weight).read(); }

Tensors stored_values(const Variables& weights) {
  Tensors values(weights.size());
  std::ranges::transform(weights, values.begin(), stored_value);
  return values;
}

bool assign_narrow(const Variable& weight, const Tensor& value) {
  VariableState& state = *weight.identity();
  if (!state.may_be_narrow || Trace::active() != nullptr || !value.concrete()) return false;
  if (value.spec() != Spec{weight.shape(), DType::bfloat16}) return false;
  const std::lock_guard writing(state.writer);
  if (!state.frozen.get() && !narrows_unfrozen && !state.is_narrow.get()) return false;
  // It is made only once, since a trace from an earlier narrow time becomes valid again.
  if (state.narrow.defined()) {
    state.narrow.assign(value);
  } else {
    const std::lock_guard lock(state.mutex);
    state.narrow = Variable(value, {.trainable = false, .name = weight.name(), .container = weight.container()});
    set_weight_path(state.narrow, weight_path(weight));
  }
  state.is_narrow.set(true);
  state.release();
  return true;
}

void widen(const Variable& weight) {
  if (!is_narrow(weight)) return;
  VariableState& state = *weight.identity();
  // The trace may have read the narrow value already, and then needs it for its one run.
  const bool is_traced = Trace::active() != nullptr;
  const EagerScope outside_traces;
  const std::lock_guard writing(state.writer);
  if (state.narrow.initialized()) state.store(ops::cast(state.narrow.read(), weight.dtype()));
  state.is_narrow.set(false);
  if (!is_traced) state.narrow.identity()->release();
}

void release_value(const Variable& weight) {
  (is_narrow(weight) ? weight.identity()->narrow : weight).identity()->release();
}

NarrowScope::NarrowScope() : was_active_(std::exchange(narrows_unfrozen, true)) {}
NarrowScope::~NarrowScope() { narrows_unfrozen = was_active_; }

}  // namespace lamina::detail
