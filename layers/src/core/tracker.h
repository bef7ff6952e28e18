#pragma once

// The update tracker. docs/updates.md gives its rules.

#include <lamina/graph/detail/trace.h>
#include <lamina/layers/update.h>

#include <map>
#include <span>

namespace lamina::detail {

struct TrackedWrite {
  /// Against the inputs of the last scope that ended around it.
  UpdateKind kind = UpdateKind::unconditional;
  /// It is in the minimal set.
  bool is_registered = false;
};
/// A trace's stateful nodes, by their index.
using TrackedWrites = std::map<size_t, TrackedWrite>;
TrackedWrites& tracked_writes(Trace& trace);

/// Whether each node follows from `inputs`, also by reading what an earlier one of `nodes` wrote.
std::vector<bool> reachable_from(std::span<const Node> nodes, const Tensors& inputs);

/// The stretch of a trace that one layer call records. It does nothing in eager code, or unless it is closed.
class UpdateScope {
 public:
  UpdateScope();
  /// Classes the call's stateful nodes, and registers those that nothing else makes run.
  void close(const Tensors& inputs, const Tensors& outputs) const;
  /// Registers them all.
  void close_explicitly() const;

 private:
  std::span<const Node> nodes() const;

  Trace* trace_;
  size_t first_;
};

}  // namespace lamina::detail
