#pragma once

#include <lamina/federated/value.h>

#include <functional>

namespace lamina {
class ConcreteFunction;
}

namespace lamina::federated {

/// An expression that carries its own type, and can travel. Types are checked as it is put together.
///
///     const auto weights = Computation::reference("weights", Type::at_server(weights_type));
///     const auto train = Computation::host("train", Type::function(weights_type, weights_type));
///     const auto round = Computation::lambda(weights, federated_sum(federated_map(train,
///     federated_broadcast(weights))));
///
/// A part that is used twice is evaluated twice. A block evaluates it once, and names the result.
class Computation {
 public:
  enum class Kind : uint8_t { graph, host, constant, reference, lambda, block, call, structure, selection };
  using Local = std::pair<std::string, Computation>;

  /// A serialized graph, with its variables' present values. Several inputs or outputs make a struct without names.
  static Computation graph(const ConcreteFunction& function);
  /// The graph of the ops that `body` does. It takes and gives tensors, or structs of them to any depth.
  static Computation trace(const Type& parameter, const std::function<Value(const Value&)>& body);
  /// The function of this name in `LocalOptions::functions` of whichever local executor comes to run it.
  static Computation host(std::string name, Type type);
  static Computation constant(const Value& value, Type type);

  /// The parameter of the nearest lambda, or the local of the nearest block, that has this name.
  static Computation reference(std::string name, Type type);
  /// `parameter` is a reference.
  static Computation lambda(const Computation& parameter, Computation body);
  /// Evaluates the locals in order, whether they are used or not. Each sees those before it.
  static Computation block(const std::vector<Local>& locals, Computation result);
  static Computation structure(std::vector<Computation> items, std::vector<std::string> names = {});
  /// A call of this function.
  Computation operator()(Computation argument) const;
  /// A selection from this struct.
  Computation operator[](size_t index) const;
  Computation operator[](std::string_view name) const;

  Kind kind() const;
  const Type& type() const;
  /// The name of a host function or a reference, or of a lambda's parameter. Otherwise it is empty.
  const std::string& name() const;
  /// A lambda's body; a block's locals and then its result; a call's function and argument; a struct's items; or what
  /// is selected from.
  const std::vector<Computation>& parts() const;
  /// With each part, from the inside out, and then the whole replaced by what `rule` gives for it.
  Computation rewritten(const std::function<Computation(const Computation&)>& rule) const;

  struct Node;
  explicit Computation(Node node);
  const Node& node() const { return *node_; }

 private:
  std::shared_ptr<const Node> node_;
};

std::string to_text(const Computation& computation);

// Calls of the intrinsics of these names. T, U and R are data.

/// T -> T@server or T@clients
Computation federated_value(const Computation& value, Placement placement);
/// T@server -> T@clients
Computation federated_broadcast(const Computation& value);
/// <(T -> U), {T}@clients> -> {U}@clients, or the same at the server. Each client calls `function` in its own executor.
Computation federated_map(const Computation& function, const Computation& value);
/// <{T}@clients, {U}@clients, …> -> {<T, U, …>}@clients, or the same at the server. Names are kept.
Computation federated_zip(const Computation& values);
/// {T}@clients -> T@server, for numbers in tensors and structs. Like the two below, it goes in the clients' order.
Computation federated_sum(const Computation& value);
/// <{T}@clients, {a number}@clients> -> T@server, for floats in tensors and structs.
Computation federated_weighted_mean(const Computation& value, const Computation& weight);
/// <{T}@clients, U, (<U, T> -> U), (U -> R)> -> R@server. The server runs both functions.
Computation federated_aggregate(const Computation& value, const Computation& zero, const Computation& accumulate,
                                const Computation& report);

}  // namespace lamina::federated
