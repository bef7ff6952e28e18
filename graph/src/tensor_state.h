#pragma once

#include <lamina/graph/detail/storage.h>

#include <string_view>

namespace lamina::detail {

struct SketchNode;

/// A tensor is concrete (`buffer`), belongs to a trace (`trace`), or to a model under construction (`sketch`).
struct TensorState {
  Spec spec;
  Buffer buffer = {};
  uint64_t trace = 0;
  std::shared_ptr<SketchNode> sketch = {};
  size_t sketch_output = 0;

  /// What softmax or sigmoid (`squashed_by`) made this tensor from, so that a cross-entropy can start there.
  Tensor logits = {};
  std::string_view squashed_by = {};
};

}  // namespace lamina::detail
