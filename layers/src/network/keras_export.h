#pragma once

#include <unordered_map>

#include "network/call_graph.h"

namespace lamina::detail {

/// While one lives, this thread writes the configs of networks for Keras 3: with the calls
/// added that make Keras compute what lamina does. docs/reference/files.md lists them.
class KerasExport {
 public:
  /// What a trace of the model shows of one call's inputs.
  struct InputMasks {
    /// Whether each has a mask of its own.
    std::vector<bool> present;
    /// Whether they all have the very same.
    bool are_one = true;
  };

  KerasExport();
  ~KerasExport();
  KerasExport(const KerasExport&) = delete;
  KerasExport& operator=(const KerasExport&) = delete;

  /// Null if there is none.
  static KerasExport* current();

  /// Takes note of a call while the model is traced. A network that is called twice shows its calls twice.
  void see(const SymbolicGraphNode& call, const Tensors& inputs);
  /// The graph to write in the place of `graph`. Its layers with weights are the same, and in the same order.
  CallGraph rewritten(const CallGraph& graph) const;

 private:
  KerasExport* outer_;
  std::unordered_map<const SymbolicGraphNode*, InputMasks> masks_;
};

}  // namespace lamina::detail
