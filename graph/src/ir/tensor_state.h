#pragma once

#include <mutex>
#include <string_view>

#include "ir/storage.h"

namespace lamina::detail {

struct Derivation;
struct DeviceValues;
struct SymbolicGraphNode;

/// Grows with each tensor and trace that is made.
uint64_t next_serial();

/// The inputs of the scatter_add that made a tensor.
struct SparseOrigin {
  Tensor rows, indices;
  /// Where those two are concrete, this builds the dense values at their first use.
  Buffer (*build)(const Tensor& sparse);
  std::once_flag is_built = {};
  Buffer dense = {};
};

/// A tensor is concrete (`buffer`, `on_device`, or `sparse` of concrete parts), belongs to a trace (`trace`), or to a
/// model under construction (`symbolic_graph_node`). With none of these, it stands in on a tape for the tensor of the
/// same `serial`.
struct TensorState {
  Spec spec;
  Buffer buffer = {};
  std::shared_ptr<DeviceValues> on_device = {};
  uint64_t trace = 0;
  std::shared_ptr<SymbolicGraphNode> symbolic_graph_node = {};
  size_t symbolic_graph_output = 0;
  uint64_t serial = next_serial();
  std::unique_ptr<SparseOrigin> sparse = {};

  /// What softmax or sigmoid (`logits_activation`) made this tensor from, so that a cross-entropy can start there.
  Tensor logits = {};
  std::string_view logits_activation = {};
  Tensor mask = {};
  /// The arguments of the `sparse_rows` that made it.
  Tensor row_values = {}, row_slots = {};
  /// How a concrete tensor was computed, if it follows from a layer's trainable weights.
  std::shared_ptr<const Derivation> derivation = {};
};

/// The tensor's serial; 0 for an undefined tensor.
inline uint64_t serial_of(const Tensor& tensor) { return tensor.defined() ? tensor.identity()->serial : 0; }

}  // namespace lamina::detail
