#pragma once

#include "compiler/accelerator.h"

namespace lamina::cuda {

/// Implements `Accelerator::runner_for`. The second run of a plan is captured as a CUDA graph, and later runs replay
/// that.
std::unique_ptr<detail::Accelerator::Runner> make_runner(const detail::Plan& plan, const Specs& arguments,
                                                         bool may_wait);

}  // namespace lamina::cuda
