#include "functions/control/while_gradient.h"

#include "autodiff/backprop.h"
#include "functions/bodies/checks.h"
#include "functions/control/loop.h"
#include "functions/control/round.h"

namespace lamina::detail {
namespace {

// The alignment that a GPU's libraries are promised.
constexpr size_t carry_alignment = 16;

class WhileGradientKernel {
 public:
  WhileGradientKernel(const WhileGradient& op, const Specs& loop_inputs, const KernelRequest& request)
      : seed_count_(op.options.carried.size()),
        carry_bytes_(bytes_of_each(part(loop_inputs, 0, op.options.carries))),
        gradient_bytes_(bytes_of_each(request.outputs)),
        forward_(op.bodies[0]->graph(), loop_inputs, carry_bytes_.size(), request.backend),
        backward_(op.bodies[1]->graph(), joined(request.outputs, loop_inputs), gradient_bytes_.size(),
                  request.backend) {
    // The carries that the backward pass reads come first, and make up a frame of the stack.
    offsets_.resize(carry_bytes_.size());
    for (const bool is_saved : {true, false}) {
      for (size_t i = 0; i < offsets_.size(); ++i) {
        if (backward_.reads(gradient_bytes_.size() + i) != is_saved) continue;
        offsets_[i] = carries_size_;
        carries_size_ += round_up(static_cast<int64_t>(carry_bytes_[i]), carry_alignment);
      }
      if (is_saved) frame_size_ = carries_size_;
    }
  }

  size_t scratch_bytes() const {
    return Round::aligned(carries_size_) + std::max(forward_.scratch_bytes(), backward_.scratch_bytes());
  }

  void run(const KernelArgs& args) const {
    std::byte* const carries = args.scratch;
    std::byte* const scratch = carries + Round::aligned(carries_size_);
    const auto point_at_loop_inputs = [&](std::span<void*> inputs) {
      std::copy_n(args.inputs, inputs.size(), inputs.begin());
      for (size_t i = 0; i < offsets_.size(); ++i) inputs[i] = carries + offsets_[i];
    };

    const BackendMemory memory = forward_.memory();
    const Round::Frame forward(forward_, scratch);
    point_at_loop_inputs(forward.inputs);
    for (size_t i = 0; i < offsets_.size(); ++i) memory.copy(forward.inputs[i], args.inputs[i], carry_bytes_[i]);
    Buffer stack;
    size_t rounds = 0;
    for (size_t capacity = 0; memory.is_true(forward.inputs[0]); ++rounds) {
      if (rounds == capacity) {
        capacity = 2 * capacity + 1;
        const Buffer full = std::exchange(stack, memory.allocate(capacity * frame_size_));
        if (rounds > 0) memory.copy(stack.get(), full.get(), rounds * frame_size_);
      }
      memory.copy(stack.get() + rounds * frame_size_, carries, frame_size_);
      forward.run();
    }

    const Round::Frame backward(backward_, scratch);
    for (size_t i = 0; i < gradient_bytes_.size(); ++i) {
      backward.inputs[i] = args.outputs[i];
      if (i < seed_count_) {
        memory.copy(args.outputs[i], args.inputs[forward.inputs.size() + i], gradient_bytes_[i]);
      } else {
        memory.clear(args.outputs[i], gradient_bytes_[i]);
      }
    }
    point_at_loop_inputs(backward.inputs.subspan(gradient_bytes_.size()));
    while (rounds-- > 0) {
      memory.copy(carries, stack.get() + rounds * frame_size_, frame_size_);
      backward.run();
    }
  }

 private:
  size_t seed_count_;
  std::vector<size_t> carry_bytes_, gradient_bytes_;
  Round forward_, backward_;
  std::vector<size_t> offsets_;
  size_t carries_size_ = 0, frame_size_ = 0;
};

}  // namespace

Specs WhileGradient::infer(const Specs& inputs) const {
  require(inputs.size() == loop_input_count() + options.carried.size(), "{} does not fit its bodies.", name());
  const Specs loop_inputs = part(inputs, 0, loop_input_count());
  Loop({bodies[0]}, {.carries = options.carries}).infer(loop_inputs);
  check_alike(picked(loop_inputs, options.carried), part(inputs, loop_inputs.size()), "a state and its gradient");
  Specs outputs = picked(loop_inputs, joined(options.carried, options.summed));
  check_alike(outputs, bodies.at(1)->infer(joined(outputs, loop_inputs)), "a loop's inputs and their gradients");
  return outputs;
}

// With J the while's Jacobian, this op gives transpose(J) * seeds. Its product with the incoming gradients u equals
// the product of the seeds with J * u, which is the while's jvp. So that is differentiated instead.
std::optional<Tensors> WhileGradient::vjp(const Backward& backward) const {
  const Recording recording;
  const size_t count = loop_input_count();
  Tensors inputs;
  for (const Tensor& input : part(backward.inputs, 0, count)) inputs.push_back(fresh_handle(input));
  const Tensors directions = placed(Tensors(count), joined(options.carried, options.summed), backward.gradients);
  const Loop loop({bodies[0]}, {.carries = options.carries});
  const Tensors tangents = picked(loop.jvp({inputs, {}, directions}).value_or(Tensors()), options.carried);

  const Positions needed = positions_of(backward.needs, 0, count);
  const Tensors sources = placed(Tensors(count), needed, picked(inputs, needed));
  return joined(backprop(recording.nodes, tangents, part(backward.inputs, count), sources), tangents);
}

Kernel WhileGradient::plan(const KernelRequest& request) const {
  const auto kernel =
      std::make_shared<const WhileGradientKernel>(*this, part(request.inputs, 0, loop_input_count()), request);
  return {[kernel](const KernelArgs& args) { kernel->run(args); }, kernel->scratch_bytes()};
}

}  // namespace lamina::detail
