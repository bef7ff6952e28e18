#include "compiler/accelerator.h"

#include <lamina/graph/device.h>

#include <cstring>
#include <mutex>
#include <set>

#include "compiler/backend.h"

namespace lamina::detail {
namespace {

void warn_of_trips(std::string_view op, const Accelerator& accelerator) {
  static std::mutex mutex;
  static std::set<std::string> known;
  const std::lock_guard lock(mutex);
  if (!known.emplace(op).second) return;
  warn(
      format_text("the op '{}' has no kernel on '{}' and no decomposition, so the device waits while the host runs it.",
                  op, accelerator.name()));
}

}  // namespace

Accelerator* accelerator_of(const std::string& backend) {
  for (const Backend& each : built_in_backends()) {
    if (each.open != nullptr && each.name == backend) return &each.open();
  }
  return nullptr;
}

Buffer BackendMemory::allocate(size_t bytes) const {
  return accelerator_ != nullptr ? accelerator_->allocate(bytes) : allocate_buffer(bytes);
}

void BackendMemory::copy(void* to, const void* from, size_t bytes) const {
  if (to == from) return;
  if (accelerator_ != nullptr) return accelerator_->copy(to, from, bytes);
  std::memcpy(to, from, bytes);
}

void BackendMemory::clear(void* to, size_t bytes) const {
  if (accelerator_ != nullptr) return accelerator_->clear(to, bytes);
  std::memset(to, 0, bytes);
}

bool BackendMemory::is_true(const void* predicate) const {
  if (accelerator_ == nullptr) return *static_cast<const bool*>(predicate);
  bool value = false;
  accelerator_->download(&value, predicate, sizeof value);
  return value;
}

Kernel on_host(Kernel kernel, const KernelRequest& request, Accelerator& accelerator) {
  // Queues and the like belong on the host.
  if (request.op.effect() == Effect::pure) warn_of_trips(request.op.name(), accelerator);
  return {[kernel = std::move(kernel), inputs = request.inputs, outputs = request.outputs,
           &accelerator](const KernelArgs& args) {
    std::vector<Buffer> buffers;
    std::vector<void*> pointers;
    for (const Specs* specs : {&inputs, &outputs}) {
      for (const Spec& spec : *specs) pointers.push_back(buffers.emplace_back(allocate_buffer(spec.bytes())).get());
    }
    accelerator.wait();
    for (size_t i = 0; i < inputs.size(); ++i) accelerator.download(pointers[i], args.inputs[i], inputs[i].bytes());
    const DeviceScope host("cpu");
    kernel.run({pointers.data(), pointers.data() + inputs.size(), allocate_buffer(kernel.scratch_bytes).get()});
    for (size_t i = 0; i < outputs.size(); ++i)
      accelerator.upload(args.outputs[i], pointers[inputs.size() + i], outputs[i].bytes());
  }};
}

}  // namespace lamina::detail
