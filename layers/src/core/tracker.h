#pragma once

// The minimal set of a layer's updates: the writes that nothing else makes run. Only `Layer::updates` needs it, so
// it is kept only for the traces that answer that. docs/reference/updates.md gives its rules.

#include <lamina/graph/internal/ir.h>

#include <set>
#include <span>

namespace lamina::detail {

/// The indices of a trace's nodes that are in the minimal set.
using RegisteredWrites = std::set<size_t>;
/// From now on, the layer calls in this trace add to the set that it gives.
const RegisteredWrites& register_writes(Trace& trace);

/// The stretch of a trace that one layer call records. It does nothing unless it is closed.
class UpdateScope {
 public:
  UpdateScope();
  /// Registers the call's stateful nodes that neither its outputs nor a later stateful node need.
  void close(const Tensors& outputs) const;
  /// Registers them all.
  void close_explicitly() const;

 private:
  /// Empty unless the trace registers writes.
  std::span<const Node> nodes() const;
  void add(size_t own_index) const;

  Trace* trace_;
  size_t first_;
};

}  // namespace lamina::detail
