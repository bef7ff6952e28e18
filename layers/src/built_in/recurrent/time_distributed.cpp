#include <lamina/graph/internal/ir.h>

#include "built_in/recurrent/cell.h"
#include "core/layer_state.h"
#include "core/quantizable.h"

namespace lamina {
namespace {

using detail::without_time;

/// Up to this many steps are calls of their own, each with its own updates. More run as one loop.
constexpr int64_t most_unrolled_steps = 32;

bool changes_more_than_seeds(const detail::Node& node) {
  if (node.op->effect() != Effect::stateful) return false;
  const detail::AssignVariables* assign = detail::as_assign(*node.op);
  return assign == nullptr || std::any_of(assign->variables.begin(), assign->variables.end(),
                                          [](const Variable& variable) { return variable.role() != Role::rng; });
}

struct TimeDistributedBody : LayerBody<TimeDistributedOptions> {
  static constexpr auto class_name = "TimeDistributed";
  static constexpr bool passes_mask = true;

  void set_up() override {
    add_sublayer("layer", options.layer);
    // Keras's would multiply by an int8 kernel without its scale.
    detail::keep_in_floats(options.layer);
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    require(x.rank() >= 3, "it needs inputs of shape (batch, time, …), got {}.", x.shape());
    const Tensors sequences = x.mask().defined() ? Tensors{x, x.mask()} : Tensors{x};
    require(sequences.back().rank() >= 2, "it needs a mask of shape (batch, time, …), got {}.",
            sequences.back().shape());
    const bool keeps_state = inner_call_keeps_state(x, args),
               adds_losses = detail::state_of(options.layer).has_added_losses;
    if (!keeps_state && !adds_losses) return with_time_in_batch(sequences);
    const Dim length = x.shape()[1];
    if (length.known() && length > 0 && (adds_losses || length <= most_unrolled_steps))
      return unrolled(sequences, length);
    const auto step = [&](const Tensors& slices, const Tensors&) { return Tensors{inner(slices)}; };
    return prim::scan_over_time(step, sequences, {}, {}, false)[0];
  }

  /// `values` is an input, and its mask if it has one.
  Tensor inner(const Tensors& values) const {
    return options.layer(values[0].with_mask(values.size() > 1 ? values[1] : Tensor()), {}, {}).with_mask({});
  }

  bool inner_call_keeps_state(const Tensor& x, const CallArgs& args) const {
    const detail::EagerScope apart;
    detail::Trace scratch;
    options.layer(scratch.add_input({without_time(x.shape()), x.dtype()}), {.training = args.training}, {});
    return std::any_of(scratch.nodes().begin(), scratch.nodes().end(), changes_more_than_seeds);
  }

  Tensor with_time_in_batch(Tensors sequences) const {
    const Dim batch = sequences[0].shape()[0], length = sequences[0].shape()[1];
    for (Tensor& each : sequences) {
      Shape shape = without_time(each.shape());
      shape[0] = Shape{batch, length}.elements();
      each = ops::reshape(each, shape);
    }
    const Tensor y = inner(sequences);
    Shape shape = y.shape();
    shape.at(0) = length;
    shape.insert(shape.begin(), batch);
    return ops::reshape(y, shape);
  }

  Tensor unrolled(const Tensors& sequences, int64_t length) const {
    Tensors outputs;
    for (int64_t time = 0; time < length; ++time) {
      Tensors slices;
      for (const Tensor& each : sequences)
        slices.push_back(ops::squeeze(ops::slice(each, {.axis = 1, .start = time, .stop = time + 1}), 1));
      outputs.push_back(inner(slices));
    }
    return ops::stack(outputs, 1);
  }
};

}  // namespace

TimeDistributed::TimeDistributed(TimeDistributedOptions options)
    : Layer(detail::make_built_in<TimeDistributedBody>(std::move(options))) {}

void detail::add_time_distributed_layer(Registry<Layer>& registry) { add_layers<TimeDistributedBody>(registry); }

}  // namespace lamina
