#pragma once

#include "compiler/functionalize.h"
#include "compiler/plan.h"

namespace lamina::detail {

/// A program planned for one backend and one set of argument shapes. Any number of threads may run it at once.
class Executable {
 public:
  Executable(const Program& program, const Specs& arguments, const std::string& backend);

  /// Allocates nothing but the results, once the thread has run a plan as large.
  Tensors run(const Tensors& arguments) const;
  const Plan& plan() const { return plan_; }

 private:
  Plan plan_;
  Variables variables_;
  std::vector<bool> is_written_;
};

}  // namespace lamina::detail
