#include "ir/variable_state.h"

#include "ir/device_tensor.h"

namespace lamina::detail {

void VariableState::release() {
  const std::lock_guard writing(writer);
  const std::lock_guard lock(mutex);
  ++write_count;
  buffer = device_buffer = nullptr;
  device = nullptr;
}

Buffer VariableState::load() {
  const std::lock_guard lock(mutex);
  if (!has_value()) throw_not_initialized();
  if (buffer == nullptr) {
    const Buffer copy = allocate_buffer(spec.bytes());
    device->download(copy.get(), device_buffer.get(), spec.bytes());
    buffer = copy;
  }
  return buffer;
}

void VariableState::store(Buffer value) {
  const std::lock_guard writing(writer);
  const std::lock_guard lock(mutex);
  ++write_count;
  buffer = std::move(value);
  device = nullptr;
}

Tensor VariableState::snapshot(DeviceMemory* accelerator) {
  if (accelerator == nullptr) return tensor_over(spec, load());
  const std::lock_guard lock(mutex);
  if (!has_value()) throw_not_initialized();
  Buffer copy = accelerator->allocate(spec.bytes());
  accelerator->copy(copy.get(), device_buffer_on(*accelerator).get(), spec.bytes());
  return device_tensor(spec, *accelerator, std::move(copy), buffer);
}

void VariableState::store(const Tensor& value) {
  const DeviceValues* values = device_values(value);
  if (values == nullptr) return store(buffer_of(value));
  const std::lock_guard writing(writer);
  const std::lock_guard lock(mutex);
  if (device_buffer == nullptr) device_buffer = values->device.allocate(spec.bytes());
  values->device.copy(device_buffer.get(), values->buffer.get(), spec.bytes());
  note_write_on(values->device);
}

const Buffer& VariableState::device_buffer_on(DeviceMemory& accelerator) {
  if (device_buffer == nullptr) device_buffer = accelerator.allocate(spec.bytes());
  if (device == nullptr && buffer != nullptr) {
    accelerator.upload(device_buffer.get(), buffer.get(), spec.bytes());
    device = &accelerator;
  }
  return device_buffer;
}

void VariableState::note_write_on(DeviceMemory& accelerator) {
  ++write_count;
  buffer = nullptr;
  device = &accelerator;
}

}  // namespace lamina::detail
