#include "eager.h"

#include <lamina/graph/detail/state_ops.h>
#include <lamina/graph/device.h>

#include "backends/kernel_registry.h"
#include "cancellation.h"
#include "function/call.h"
#include "ops/state.h"
#include "state/variable_state.h"

namespace lamina::detail {
namespace {

Tensors allocate_all(const Specs& specs) {
  Tensors tensors;
  for (const Spec& spec : specs) tensors.push_back(allocate_tensor(spec));
  return tensors;
}

Tensors run_kernel(const Kernel& kernel, const Tensors& inputs, const Specs& output_specs) {
  Tensors outputs = allocate_all(output_specs);
  std::vector<void*> pointers;
  for (const Tensor& input : inputs) pointers.push_back(bytes_of(input));
  for (const Tensor& output : outputs) pointers.push_back(bytes_of(output));
  const Buffer scratch = kernel.scratch_bytes > 0 ? allocate_buffer(kernel.scratch_bytes) : nullptr;
  kernel.run({pointers.data(), pointers.data() + inputs.size(), scratch.get()});
  return outputs;
}

}  // namespace

Tensors run_now(const Op& op, const Tensors& inputs, const Specs& outputs) {
  CancelWatch::check();
  if (const ReadVariable* read = as_read(op)) return {tensor_over(outputs[0], read->variable.identity()->load())};
  if (const AssignVariables* assign = as_assign(op)) {
    for (size_t i = 0; i < inputs.size(); ++i) assign->variables[i].identity()->store(buffer_of(inputs[i]));
    return {};
  }
  if (prim::is_alias(op)) return {tensor_over(outputs[0], buffer_of(inputs[0]))};
  if (does_nothing(op, outputs)) return allocate_all(outputs);

  const EagerScope unseen;
  if (const Call* call = as_call(op)) {
    if (std::optional<Tensors> results = call->run_planned(inputs)) return *results;
  }

  const Specs input_specs = specs_of(inputs);
  const KernelRequest request{op, input_specs, outputs, current_device()};
  if (const std::optional<Kernel> kernel = plan_kernel(request)) return run_kernel(*kernel, inputs, outputs);
  if (std::optional<Tensors> results = op.decompose(inputs)) {
    for (Tensor& result : *results) result = tensor_over(result.spec(), buffer_of(result));
    return *results;
  }
  return run_kernel(plan_fallback_kernel(request), inputs, outputs);
}

}  // namespace lamina::detail
