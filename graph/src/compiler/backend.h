#pragma once

#include <lamina/graph/kernel.h>

#include <span>

#include "compiler/accelerator.h"
#include "compiler/editor.h"

namespace lamina::detail {

/// All that the compiler knows of a backend.
struct Backend {
  std::string_view name = {};
  void (*add_kernels)(KernelTable& table) = nullptr;
  /// The rewrites that it has kernels for, in the order in which they run.
  std::span<const RewriteRule> rules = {};
  /// Whether an op stays whole, where that is not simply whether a kernel takes it.
  bool (*keeps_whole)(const Op& op, const Specs& inputs) = nullptr;
  /// Its own decomposition of an op that does not stay whole, if it has one.
  std::optional<Tensors> (*decompose)(const Op& op, const Tensors& inputs) = nullptr;
  /// The last pass, for a backend that generates kernels for the ops that remain.
  Graph (*fuse)(const Graph& graph) = nullptr;

  /// Starts an accelerator at its first use. If that cannot start, it refuses with the cause and the remedy.
  Accelerator& (*open)() = nullptr;
  /// Whether the accelerator starts, so that "auto" may choose it.
  bool (*is_usable)() = nullptr;

  /// Counts an op's arithmetic. Without it, plans compute nothing twice to save memory.
  double (*operation_count)(const OpPtr& op, const Specs& inputs) = nullptr;
};

/// The hook through which the compiler learns of the backends: backends/built_in.cpp defines it.
std::span<const Backend> built_in_backends();

}  // namespace lamina::detail
