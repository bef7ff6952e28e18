#pragma once

#include "compiler/functionalize.h"
#include "compiler/plan.h"

namespace lamina::detail {

/// A program planned for one backend and one set of argument shapes. Any number of threads may run it at once.
class Executable {
 public:
  Executable(const Program& program, const Specs& arguments, const std::string& backend);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Allocates nothing but the results, once the thread has run a plan as large.
  Tensors run(const Tensors& arguments) const { return run(arguments, variables_); }
  /// Runs with `variables` in the place of the program's variables.
  Tensors run(const Tensors& arguments, const Variables& variables) const;
  const Plan& plan() const { return plan_; }

 private:
  Tensors run_on_device(const Tensors& arguments, const Variables& variables) const;

  std::string backend_;
  Plan plan_;
  /// What runs the plan on an accelerator; null on the host.
  std::unique_ptr<Accelerator::Runner> runner_;
  Variables variables_;
  std::vector<bool> is_written_;
  /// An op with an outside effect may wait for a thread that reads the variables, so they are not written in place.
  bool may_wait_ = false;
};

/// Runs a plan in this thread's working memory.
void run_in_own_arena(const Plan& plan, std::span<void* const> inputs, std::span<void* const> results);

}  // namespace lamina::detail
