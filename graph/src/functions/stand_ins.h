#pragma once

// One plan for several copies of a function's state.

#include <lamina/graph/concrete_function.h>

namespace lamina::detail {

/// The variables among `function.variables()` that it writes.
Variables written_variables(const ConcreteFunction& function);

/// Runs the function in eager code, with one of `stand_ins` in the place of each of its `variables()`. Calls on
/// different stand-ins do not wait for each other.
Tensors call_with_stand_ins(const ConcreteFunction& function, const Tensors& arguments, const Variables& stand_ins);

}  // namespace lamina::detail
