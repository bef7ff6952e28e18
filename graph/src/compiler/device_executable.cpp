// How an Executable runs on an accelerator.

#include "compiler/executable.h"
#include "ir/device_tensor.h"
#include "ir/variable_state.h"

namespace lamina::detail {
namespace {

/// What one run needs. A thread keeps it, so that later runs allocate nothing.
struct RunMemory {
  std::vector<Accelerator::Memory> arguments, results;
  std::vector<void*> state;
  std::vector<Buffer> device_buffers;
  std::vector<std::unique_lock<std::recursive_timed_mutex>> writer_locks;
  std::vector<std::unique_lock<std::recursive_mutex>> locks;

  void clear() {
    arguments.clear();
    results.clear();
    state.clear();
    device_buffers.clear();
    locks.clear();
    writer_locks.clear();
  }
};

Accelerator::Memory memory_of(const Tensor& tensor) {
  const DeviceValues* values = device_values(tensor);
  return {values != nullptr ? values->buffer.get() : bytes_of(tensor), values != nullptr};
}

}  // namespace

Tensors Executable::run_on_device(const Tensors& arguments, const Variables& variables) const {
  Accelerator& device = *plan_.accelerator;
  thread_local RunMemory spare;
  // Taken, not borrowed: a kernel on the host may call another function.
  RunMemory memory = std::move(spare);
  for (const Tensor& argument : arguments) memory.arguments.push_back(memory_of(argument));
  Tensors results;
  for (const Spec& spec : plan_.results)
    memory.results.push_back(
        memory_of(results.emplace_back(device_tensor(spec, device, device.allocate(spec.bytes())))));

  for (size_t i = 0; i < variables.size(); ++i) {
    VariableState& state = *variables[i].identity();
    if (is_written_[i]) memory.writer_locks.emplace_back(state.writer);
    std::unique_lock lock(state.mutex);
    if (!state.has_value() && plan_.reads_input[arguments.size() + i]) state.throw_not_initialized();
    Buffer& device_buffer = memory.device_buffers.emplace_back(state.device_buffer_on(device));
    if (may_wait_) {
      device_buffer = device.allocate(state.spec.bytes());
      device.copy(device_buffer.get(), state.device_buffer.get(), state.spec.bytes());
    } else if (is_written_[i]) {
      // The write is noted before the run, because a run that fails halfway may have written it.
      if (state.has_value()) state.note_write_on(device);
      memory.locks.push_back(std::move(lock));
    }
    memory.state.push_back(device_buffer.get());
  }
  runner_->run(memory.arguments, memory.state, memory.results);
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!is_written_[i]) continue;
    VariableState& state = *variables[i].identity();
    if (may_wait_) {
      state.store(device_tensor(state.spec, device, memory.device_buffers[i]));
    } else {
      state.note_write_on(device);
    }
  }
  memory.clear();
  spare = std::move(memory);
  return results;
}

}  // namespace lamina::detail
