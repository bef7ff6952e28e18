#pragma once

// Tensors whose values are in an accelerator's memory.

#include <mutex>

#include "ir/device_memory.h"

namespace lamina::detail {

struct DeviceValues {
  DeviceMemory& device;
  Buffer buffer;
  /// A copy on the host, made when the values are first read.
  Buffer on_host = {};
  std::once_flag is_fetched = {};
};

/// A tensor over an accelerator's buffer. `on_host` is null, or has the same values.
Tensor device_tensor(Spec spec, DeviceMemory& device, Buffer buffer, Buffer on_host = {});
/// The tensor's values on an accelerator; null for any other tensor.
const DeviceValues* device_values(const Tensor& tensor);
const Buffer& fetched_buffer(const Tensor& device_tensor);
/// A new handle to the memory of a concrete tensor, wherever that is.
Tensor sharing_memory(Spec spec, const Tensor& tensor);

/// Refuses a tensor that is in an accelerator's memory, for a backend that is not.
void require_on_host(const Tensors& tensors, const std::string& backend);

}  // namespace lamina::detail
