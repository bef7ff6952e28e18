#pragma once

#include <functional>
#include <string>

#include "cases.h"

namespace lamina::cpu_test {

/// Runs the cpu backend's own kernel, with no fallback. Outputs and scratch start as NaN. With `in_place`, outputs
/// share the memory of (copies of) inputs wherever the kernel allows it, and the planner is told that inputs are
/// constants.
Tensors run_cpu_kernel(const Case& call, bool in_place = false);

/// The same tensors, with floats in double precision.
Tensors widened(const Tensors& tensors);
/// The reference backend's result, in double precision.
Tensors run_reference(const Case& call);

/// Describes the first value that is further from the expected one than float32 explains, or is empty. A result may be
/// off by 8 epsilons of itself, for a few roundings or a polynomial. A sum of n terms of size 1 has partial sums near
/// sqrt(n), whose n roundings add up like a random walk to about n / 4 epsilons; it is allowed 2 n.
std::string difference(const Tensors& found, const Tensors& expected, int64_t terms);
bool same_bits(const Tensors& a, const Tensors& b);

/// Calls `check(name)` with each instruction set that is both compiled and present as the only choice.
void for_each_instruction_set(const std::function<void(const std::string&)>& check);

class ThreadCountScope {
 public:
  explicit ThreadCountScope(int count);
  ~ThreadCountScope();
  ThreadCountScope(const ThreadCountScope&) = delete;
  ThreadCountScope& operator=(const ThreadCountScope&) = delete;
};

}  // namespace lamina::cpu_test
