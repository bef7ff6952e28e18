#pragma once

#include <lamina/graph/variable.h>

#include "trace.h"

namespace lamina::detail {

/// Reads a variable. Neither this op nor AssignVariables has a kernel: the compiler turns variables into values, and
/// eager code goes to the storage.
class ReadVariable final : public Op {
 public:
  explicit ReadVariable(Variable variable) : variable(std::move(variable)) {}
  std::string_view name() const override { return "read_variable"; }
  Effect effect() const override { return Effect::reads_state; }
  Specs infer(const Specs& /*inputs*/) const override { return {variable.spec()}; }
  Config attributes() const override { return Config::map({{"variable", variable.name()}}); }

  Variable variable;
};

/// Stores each input in its variable. It has several after a call, branch or loop, which count as one update.
class AssignVariables final : public Op {
 public:
  explicit AssignVariables(Variables variables, std::string_view source = "assign")
      : variables(std::move(variables)), source(source) {}
  std::string_view name() const override { return "assign"; }
  Effect effect() const override { return Effect::stateful; }
  Specs infer(const Specs& inputs) const override;
  Config attributes() const override;

  Variables variables;
  /// The name of the op whose writes these are.
  std::string source;
};

inline const ReadVariable* as_read(const Op& op) { return dynamic_cast<const ReadVariable*>(&op); }
inline const AssignVariables* as_assign(const Op& op) { return dynamic_cast<const AssignVariables*>(&op); }

/// While a variable is frozen it is not trainable, and layers' calls store nothing in it if it is a weight or
/// statistic.
void set_frozen(const Variable& variable, bool frozen);

}  // namespace lamina::detail
