// Plans the kernels of kernels/recurrence.h.

#include "ops/recurrence.h"

#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"

namespace lamina::cuda {
namespace {

// A block has a thread for each column. Wider layers are better served by a matrix product for each step.
constexpr int64_t most_threads = 1024;

/// Both ops start with a tensor of (batch, steps, width).
Shapes pass_shapes(const KernelRequest& request, const prim::Recurrence& op, bool is_masked) {
  const Spec& gates = request.inputs[0];
  const int64_t width = gates.shape[2], units = width / op.gate_count();
  // A block has 64 K registers.
  const int64_t kept_bytes = width <= most_threads / 2 ? 256 : 32;
  return Shapes(request)
      .count("steps", gates.shape[1])
      .count("width", width)
      .count("units", units)
      .count("kept_weights", std::min(units, kept_bytes / static_cast<int64_t>(size_of(gates.dtype))))
      .flag("is_lstm", op.is_lstm())
      .flag("reverse", op.reverse)
      .flag("is_masked", is_masked);
}

Launch block_for_each_row(const KernelRequest& request, const Shapes& shapes, const std::string& function) {
  const Shape& gates = request.inputs[0].shape;
  return {shapes.text() + "inline void run(Pointers p) { " + function + "<Shapes>(p); }\n", gates[0],
          static_cast<int>(gates[2])};
}

Kernel plan_forward(const prim::Recurrence& op, const KernelRequest& request) {
  const Shapes shapes = pass_shapes(request, op, request.inputs.size() > prim::Recurrence::mask);
  return launching({{block_for_each_row(request, shapes, "recurrence")}}, request);
}

Kernel plan_backward(const prim::RecurrenceGrad& op, const KernelRequest& request) {
  const Spec& kernel = request.inputs[prim::RecurrenceGrad::recurrent_kernel];
  const Shapes shapes = pass_shapes(request, op.forward, op.is_masked)
                            .flag("has_step_gradients", op.has_step_gradients)
                            .count("input_count", std::ssize(request.inputs));
  const Launch transpose =
      loop_launch(shapes.text(), {{"TransposeGates<Shapes>", kernel.shape.elements()}}, scratch_slot(request) + 1);
  return launching({{transpose, block_for_each_row(request, shapes, "recurrence_grad")}, kernel.bytes()}, request);
}

}  // namespace

bool is_recurrence(const Op& op) { return op.as<prim::Recurrence>() || op.as<prim::RecurrenceGrad>(); }

bool fits_one_block(const Specs& inputs) {
  return inputs[0].shape[2] <= (inputs[0].dtype == DType::float32 ? most_threads : most_threads / 4);
}

void add_recurrence_kernels(KernelTable& table) {
  table.add<prim::Recurrence>(plan_forward);
  table.add<prim::RecurrenceGrad>(plan_backward);
}

}  // namespace lamina::cuda
