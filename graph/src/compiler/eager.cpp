#include "compiler/eager.h"

#include <lamina/graph/device.h>

#include "base/cancellation.h"
#include "compiler/executable.h"
#include "compiler/kernel_registry.h"
#include "compiler/spare_buffers.h"
#include "ir/context.h"
#include "ir/device_tensor.h"
#include "ir/state_ops.h"
#include "ir/variable_state.h"
#include "ops/pass_through.h"

namespace lamina::detail {
namespace {

Tensors allocate_all(const Specs& specs) {
  Tensors tensors;
  for (const Spec& spec : specs) {
    tensors.push_back(spec.shape.known() ? tensor_over(spec, reusable_buffer(spec.bytes())) : allocate_tensor(spec));
  }
  return tensors;
}

Tensors run_kernel(const Kernel& kernel, const Tensors& inputs, const Specs& output_specs) {
  Tensors outputs = allocate_all(output_specs);
  std::vector<void*> pointers;
  pointers.reserve(inputs.size() + outputs.size());
  for (const Tensor& input : inputs) pointers.push_back(bytes_of(input));
  for (const Tensor& output : outputs) pointers.push_back(bytes_of(output));
  const Buffer scratch = kernel.scratch_bytes > 0 ? reusable_buffer(kernel.scratch_bytes) : nullptr;
  kernel.run({pointers.data(), pointers.data() + inputs.size(), scratch.get()});
  return outputs;
}

Tensors run_on_host(const Op& op, const Tensors& inputs, const Specs& outputs) {
  require_on_host(inputs, current_device());
  const Specs input_specs = specs_of(inputs);
  const KernelRequest request{op, input_specs, outputs, current_device()};
  if (const std::optional<Kernel> kernel = plan_kernel(request)) return run_kernel(*kernel, inputs, outputs);
  if (std::optional<Tensors> results = op.decompose(inputs)) {
    for (Tensor& result : *results) result = sharing_memory(result.spec(), result);
    return *results;
  }
  return run_kernel(plan_fallback_kernel(request).kernel, inputs, outputs);
}

Graph graph_of(const Op& op, const Specs& inputs, const Specs& outputs) {
  Trace trace(Trace::Kind::compiler);
  // The plan ends before the caller's op does, so it need not own it.
  return trace.finish(trace.append(OpPtr(OpPtr(), &op), trace.add_inputs(inputs), outputs));
}

Tensors run_on_accelerator(const Op& op, const Tensors& inputs, const Specs& outputs) {
  // Initializers and constants are not worth compiling a kernel for.
  if (std::none_of(inputs.begin(), inputs.end(), device_values)) {
    const DeviceScope host("cpu");
    return run_on_host(op, inputs, outputs);
  }
  const Specs input_specs = specs_of(inputs);
  return Executable({graph_of(op, input_specs, outputs), {}, {}}, input_specs, current_device()).run(inputs);
}

}  // namespace

Tensors run_now(const Op& op, const Tensors& inputs, const Specs& outputs) {
  CancelWatch::check();
  Accelerator* const accelerator = accelerator_of(current_device());
  if (const ReadVariable* read = as_read(op)) return {read->variable.identity()->snapshot(accelerator)};
  if (const AssignVariables* assign = as_assign(op)) {
    for (size_t i = 0; i < inputs.size(); ++i) assign->variables[i].identity()->store(inputs[i]);
    return {};
  }
  if (prim::is_alias(op)) return {sharing_memory(outputs[0], inputs[0])};
  if (does_nothing(op, outputs)) return allocate_all(outputs);

  const EagerScope unseen;
  const PrecisionScope as_recorded(Precision::full);
  if (const auto* call = dynamic_cast<const HasPlans*>(&op)) {
    if (std::optional<Tensors> results = call->run_planned(inputs)) return *results;
  }

  return (accelerator != nullptr ? run_on_accelerator : run_on_host)(op, inputs, outputs);
}

}  // namespace lamina::detail
