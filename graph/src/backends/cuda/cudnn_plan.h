#pragma once

// cuDNN's graph API: descriptors, and the way from a graph's operations to a plan that runs.

#include <lamina/graph/tensor.h>

#include <memory>
#include <optional>
#include <span>

#include "backends/cuda/api.h"

namespace lamina::cuda {

inline constexpr auto cudnn_work = "a convolution or an attention";

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(api().cudnnBackendCreateDescriptor(type, &made), cudnn_work);
    own_.reset(made, api().cudnnBackendDestroyDescriptor);
  }

  template <class Value>
  Descriptor& set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      std::span<const Value> values) {
    check(api().cudnnBackendSetAttribute(get(), name, type, std::ssize(values), values.data()), cudnn_work);
    return *this;
  }
  template <class Value>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const Value& value) {
    return set_all<Value>(name, type, {&value, 1});
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Ints& values) {
    return set_all<int64_t>(name, CUDNN_TYPE_INT64, values);
  }
  /// Sets an attribute to another descriptor, and keeps that one alive.
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    parts_.push_back(part);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles;
    handles.reserve(parts.size());
    for (const Descriptor& part : parts) handles.push_back(parts_.emplace_back(part).get());
    return set_all<cudnnBackendDescriptor_t>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
  }
  void keep(const Descriptor& part) { parts_.push_back(part); }

  /// Gives another status than success if cuDNN does not support the descriptor.
  cudnnStatus_t try_finalize() const { return api().cudnnBackendFinalize(get()); }
  Descriptor& finalize() {
    check(try_finalize(), cudnn_work);
    return *this;
  }

  /// Reads an attribute into the first of `values`, and drops the rest.
  template <class Value>
  std::vector<Value> read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          std::vector<Value> values) const {
    int64_t count = 0;
    check(api().cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count, values.data()), cudnn_work);
    values.resize(std::min(count, std::ssize(values)));
    return values;
  }
  cudnnBackendDescriptor_t get() const { return static_cast<cudnnBackendDescriptor_t>(own_.get()); }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>> own_;
};

cudnnDataType_t cudnn_type(DType dtype);

struct CudnnTensor {
  int64_t uid;
  cudnnDataType_t type;
  Ints lengths, strides;
  int64_t alignment = 16;
  /// A virtual tensor lives only inside the graph. One that is passed by value has its address on the host.
  bool is_virtual = false, is_by_value = false;

  Descriptor descriptor() const;
};

/// The engines that a plan may use, among those that sum in float32 and are not marked as nondeterministic.
struct EngineFilter {
  bool needs_full_float32 = false;
  /// An engine that is compiled at run time takes seconds to plan.
  bool may_compile = false;
  int64_t most_workspace_bytes = 0;
  /// The numbers of engines that are known to be wrong for this work.
  Ints errata = {};
};

/// The caller of these functions holds a Device::Lock.
class CudnnPlan {
 public:
  /// Finalizes the operations, and plans their graph with the first engine that passes the filter and builds. The order
  /// is cuDNN's own estimate, never a timing. If no engine is left, it warns of `work` and gives nothing.
  static std::optional<CudnnPlan> of(const std::vector<Descriptor>& operations, const EngineFilter& filter,
                                     const std::string& work);

  size_t scratch_bytes() const;
  void run(std::span<const int64_t> uids, std::span<void* const> addresses, std::byte* scratch) const;

 private:
  CudnnPlan(Descriptor plan, int64_t workspace_bytes) : plan_(std::move(plan)), workspace_bytes_(workspace_bytes) {}

  Descriptor plan_;
  int64_t workspace_bytes_;
};

}  // namespace lamina::cuda
