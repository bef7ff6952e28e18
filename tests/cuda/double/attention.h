#pragma once

// cuDNN's graphs of attention, computed operation by operation from what was set in their descriptors.

#include <cudnn.h>

#include <map>

#include "numbers.h"

namespace lamina::gpu_double {

/// The attributes that were set in a descriptor. Flags and enums are held as numbers.
struct Attributes {
  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, std::vector<int64_t>> numbers = {};
  std::multimap<cudnnBackendAttributeName_t, Attributes> parts = {};
};

class AttentionGraph {
 public:
  /// Refuses a graph whose bits would not repeat, and one that cuDNN would plan but run wrongly.
  explicit AttentionGraph(const Attributes& graph);

  int64_t workspace_bytes() const;
  /// The work for the tensors at these addresses. Numbers that are passed by value are read at once.
  std::function<void()> bind(const std::map<int64_t, void*>& addresses, const void* workspace) const;

  struct Tensor {
    int64_t uid, alignment;
    cudnnDataType_t type;
    std::vector<int64_t> lengths, strides;
    bool is_virtual, is_by_value;
  };
  struct Operation {
    cudnnBackendDescriptorType_t type;
    std::vector<Tensor> inputs;
    Tensor output;
    /// The mode of a pointwise operation, or the operator of a reduction.
    int64_t mode = 0, axis = 0;
  };

 private:
  std::vector<Operation> operations_;
};

}  // namespace lamina::gpu_double
