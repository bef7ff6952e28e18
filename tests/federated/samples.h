#pragma once

// Small values and computations for the executors' tests.

#include <lamina/federated/executor.h>
#include <lamina/graph/error.h>
#include <lamina/graph/variable.h>

namespace lamina::test {

using namespace federated;

inline Type scalar() { return Type::tensor(); }
inline Value number(double value) { return tensor(value); }
inline double number_in(const Value& value) { return value.tensor().item<double>(); }
inline Computation constant(double value) { return Computation::constant(number(value), scalar()); }

inline std::vector<double> numbers_in(const Value& value) {
  std::vector<double> numbers;
  for (const Tensor& each : value.tensors()) {
    for (const double element : each.to_vector<double>()) numbers.push_back(element);
  }
  return numbers;
}

inline Value numbers_at_clients(const std::vector<double>& numbers) {
  std::vector<Value> members;
  members.reserve(numbers.size());
  for (const double each : numbers) members.push_back(number(each));
  return Value::at_clients(members);
}

/// x -> factor * x
inline Computation times(double factor) {
  return Computation::trace(scalar(), [=](const Value& x) { return x.tensor() * factor; });
}

/// <a, b> -> a - b
inline Computation minus(const Computation& a, const Computation& b) {
  const auto subtract = [](const Value& both) { return both[0].tensor() - both[1].tensor(); };
  return Computation::trace(Type::structure({scalar(), scalar()}), subtract)(Computation::structure({a, b}));
}

/// Adds its argument to a variable that starts at 0, and gives the total.
inline Computation running_total() {
  const Variable total(tensor(0));
  return Computation::trace(scalar(), [&](const Value& x) {
    total.assign_add(x.tensor());
    return total.read();
  });
}

inline Held create(const Executor& executor, const Value& value) {
  return executor.create_value(value, type_of(value)).get();
}

inline Value call(const Executor& executor, const Held& function, const Held& argument) {
  return executor.create_call(function, argument).get().compute().get();
}

/// The value of a computation that takes no argument.
inline Value evaluate(const Executor& executor, const Computation& computation) {
  return executor.create_value(computation).get().compute().get();
}

}  // namespace lamina::test
