#pragma once

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/variable.h>

namespace lamina::detail {

/// Assignments from a file that are all checked before any is made.
class Restoration {
 public:
  void add(const Variables& variables, const Tensors& values, const std::string& owner) {
    require(variables.size() == values.size(), "{} has {} variables, but the file has {} for it.", owner,
            variables.size(), values.size());
    for (size_t i = 0; i < variables.size(); ++i) {
      const Tensor value = with_all_sums(variables[i], values[i]);
      require(variables[i].shape() == value.shape(), "'{}' of {} has shape {}, but the file has {}.",
              variables[i].name(), owner, variables[i].shape(), values[i].shape());
      assignments_.emplace_back(variables[i], value);
    }
  }

  /// Replaces the value for `variable`, if there is one, by what `change` makes of it.
  void change(const Variable& variable, const std::function<Tensor(const Tensor&)>& change) {
    for (auto& [assigned, value] : assignments_) {
      if (assigned == variable) value = change(value);
    }
  }

  const std::vector<std::pair<Variable, Tensor>>& assignments() const { return assignments_; }

  /// For what follows from the assigned values, and cannot fail.
  void add_last(std::function<void()> action) { last_actions_.push_back(std::move(action)); }

  void commit() const {
    const EagerScope outside_traces;
    for (const auto& [variable, value] : assignments_) variable.assign(value);
    for (const auto& action : last_actions_) action();
  }

 private:
  /// An older checkpoint has R2Score's sums in float32, without the last row of corrections.
  static Tensor with_all_sums(const Variable& variable, const Tensor& value) {
    const bool is_older = variable.role() == Role::metric && variable.dtype() == DType::float64 &&
                          value.dtype() == DType::float32 && value.rank() == 2;
    return is_older ? ops::concatenate({value, ops::zeros({1, value.shape()[1]})}) : value;
  }

  std::vector<std::pair<Variable, Tensor>> assignments_;
  std::vector<std::function<void()>> last_actions_;
};

}  // namespace lamina::detail
