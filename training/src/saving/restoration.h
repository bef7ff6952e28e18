#pragma once

#include <lamina/graph/detail/trace.h>
#include <lamina/graph/variable.h>

namespace lamina::detail {

/// Assignments from a file that are all checked before any is made.
class Restoration {
 public:
  void add(const Variables& variables, const Tensors& values, const std::string& owner) {
    require(variables.size() == values.size(), "{} has {} variables, but the file has {} for it.", owner,
            variables.size(), values.size());
    for (size_t i = 0; i < variables.size(); ++i) {
      require(variables[i].shape() == values[i].shape(), "'{}' of {} has shape {}, but the file has {}.",
              variables[i].name(), owner, variables[i].shape(), values[i].shape());
      assignments_.emplace_back(variables[i], values[i]);
    }
  }

  /// For what follows from the assigned values, and cannot fail.
  void add_last(std::function<void()> action) { last_actions_.push_back(std::move(action)); }

  void commit() const {
    const EagerScope outside_traces;
    for (const auto& [variable, value] : assignments_) variable.assign(value);
    for (const auto& action : last_actions_) action();
  }

 private:
  std::vector<std::pair<Variable, Tensor>> assignments_;
  std::vector<std::function<void()>> last_actions_;
};

}  // namespace lamina::detail
