#pragma once

#include <lamina/graph/ops.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace lamina {

namespace detail {
struct VariableState;
}

/// What a variable is for. A frozen layer's weights and statistics stay as they are; its other state goes on.
enum class Role : uint8_t { weight, statistic, rng, carried_state, metric, optimizer_slot };
/// How replicas combine writes that depend on their own batches.
enum class Aggregation : uint8_t { mean, sum, first_replica };

struct VariableOptions {
  bool trainable = true;
  std::string name = "variable";
  Role role = Role::weight;
  /// How replicas combine its writes. Default: the sum for a metric, else the mean.
  std::optional<Aggregation> aggregation = {};
  /// Default: the current container.
  std::optional<std::string> container = {};
  /// Makes `name` a key in the container, which then keeps the variable until it is reset. If the container has one by
  /// that name, this is another handle to it, and the first value counts only if it is not initialized.
  bool shared = false;
  /// A function that optimizers apply to the value after each step.
  std::function<Tensor(const Tensor&)> constraint = {};
};

/// A handle to state of a fixed shape and type. Outside a trace a write happens at once; inside, reads and writes are
/// recorded and run in program order.
class Variable {
 public:
  Variable() = default;
  explicit Variable(const Tensor& initial_value, VariableOptions options = {});

  bool defined() const { return state_ != nullptr; }
  const std::string& name() const;
  const Spec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType dtype() const { return spec().dtype; }
  Role role() const;
  Aggregation aggregation() const;
  const std::string& container() const;
  /// False from a reset of its container until the next `assign`.
  bool initialized() const;
  /// Whether optimizers update it. It is false while the variable's layer is frozen.
  bool trainable() const;

  /// A snapshot: later writes do not change it. No gradient passes from it into the value that was assigned.
  Tensor read() const;
  operator Tensor() const { return read(); }
  Tensor operator[](const Subscript& index) const { return read()[index]; }
  Tensor operator[](std::initializer_list<Subscript> key) const { return read()[key]; }
  template <class Element>
  Element item() const {
    return read().item<Element>();
  }
  template <class Element>
  std::vector<Element> to_vector() const {
    return read().to_vector<Element>();
  }

  /// `value` under the variable's constraint, if it has one.
  Tensor constrained(const Tensor& value) const;

  /// A number fills the variable. A tensor must have its shape, and is cast to its type.
  void assign(const Operand& value) const;
  void assign_add(const Operand& value) const;
  void assign_sub(const Operand& value) const;
  /// These write the variable itself, so every handle to it sees the new value.
  void operator+=(const Operand& value) const { assign_add(value); }
  void operator-=(const Operand& value) const { assign_sub(value); }
  void operator*=(const Operand& value) const { assign(read() * value); }
  void operator/=(const Operand& value) const { assign(read() / value); }

  bool operator==(const Variable& other) const { return state_ == other.state_; }
  detail::VariableState* identity() const { return state_.get(); }

 private:
  detail::VariableState& state() const;

  std::shared_ptr<detail::VariableState> state_;
};
using Variables = std::vector<Variable>;

}  // namespace lamina
