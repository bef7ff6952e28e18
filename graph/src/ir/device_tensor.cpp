#include "ir/device_tensor.h"

#include <lamina/graph/device.h>

#include "ir/tensor_state.h"

namespace lamina {
namespace detail {

Tensor device_tensor(Spec spec, DeviceMemory& device, Buffer buffer, Buffer on_host) {
  std::shared_ptr<DeviceValues> values(new DeviceValues{device, std::move(buffer), std::move(on_host)});
  return Tensor(std::make_shared<TensorState>(TensorState{.spec = std::move(spec), .on_device = std::move(values)}));
}

const DeviceValues* device_values(const Tensor& tensor) {
  return tensor.defined() ? tensor.identity()->on_device.get() : nullptr;
}

const Buffer& fetched_buffer(const Tensor& device_tensor) {
  DeviceValues& values = *device_tensor.identity()->on_device;
  std::call_once(values.is_fetched, [&] {
    if (values.on_host != nullptr) return;
    const Buffer copy = allocate_buffer(device_tensor.spec().bytes());
    values.device.download(copy.get(), values.buffer.get(), device_tensor.spec().bytes());
    values.on_host = copy;
  });
  return values.on_host;
}

Tensor sharing_memory(Spec spec, const Tensor& tensor) {
  if (device_values(tensor) == nullptr) return tensor_over(std::move(spec), buffer_of(tensor));
  return Tensor(
      std::make_shared<TensorState>(TensorState{.spec = std::move(spec), .on_device = tensor.identity()->on_device}));
}

void require_on_host(const Tensors& tensors, const std::string& backend) {
  for (const Tensor& tensor : tensors) {
    if (const DeviceValues* values = device_values(tensor)) {
      refuse("a tensor of {} is on the device '{}', but is given to a computation on '{}'. Copy it with to_host.",
             tensor.spec(), values->device.name(), backend);
    }
  }
}

}  // namespace detail

Tensor to_host(const Tensor& tensor) {
  if (detail::device_values(tensor) == nullptr) return tensor;
  Tensor copy = detail::tensor_over(tensor.spec(), detail::buffer_of(tensor));
  copy.identity()->mask = to_host(tensor.mask());
  return copy;
}

}  // namespace lamina
