// What happens around a layer's `call`: building, checks, the training mode, the update scope and errors' places.

#include <lamina/graph/detail/sketch.h>

#include <algorithm>

#include "layer_state.h"
#include "tracker.h"

namespace lamina {
namespace {

using detail::LayerState;
using detail::state_of;

/// The layer call that this thread is in.
class ActiveCall {
 public:
  explicit ActiveCall(const Layer& layer) : layer(layer), outer_(std::exchange(innermost, this)) {}
  ~ActiveCall() { innermost = outer_; }
  ActiveCall(const ActiveCall&) = delete;
  ActiveCall& operator=(const ActiveCall&) = delete;

  /// Null in `build`, too.
  static const ActiveCall* current() { return detail::inside_layer_call() ? innermost : nullptr; }

  const Layer& layer;

 private:
  static inline thread_local const ActiveCall* innermost = nullptr;
  const ActiveCall* outer_;
};

/// An error that says which layer it is about.
class LayerError : public InputError {
 public:
  using InputError::InputError;
};

void build_once(const Layer& layer, const Tensors& inputs) {
  LayerState& state = state_of(layer);
  const std::lock_guard lock(state.mutex);
  if (state.is_built) return;
  const detail::EagerScope outside_traces;
  const ContainerScope container(state.container);
  state.built_for.clear();
  for (const Tensor& input : inputs) state.built_for.push_back(detail::without_symbols(input.spec()));
  const std::vector<detail::Sublayer> sublayers = state.sublayers;
  state.is_building = true;
  try {
    layer.body().build_many(Specs(state.built_for));
  } catch (...) {
    // The next call builds from the start.
    state.is_building = false;
    state.trainable_weights = state.other_weights = state.unsaved = {};
    state.fixed_axes.clear();
    state.sublayers = sublayers;
    throw;
  }
  state.is_building = false;
  state.is_built = true;
}

/// A function that makes such a layer anew at each trace would start with new weights each time.
void note_if_made_in_trace(const Layer& layer) {
  const LayerState& state = state_of(layer);
  if (state.is_made_in_trace && !(state.saved_variables().empty() && state.unsaved.empty()))
    detail::Trace::note_new_variable(format_text("the state of {} '{}'", layer.class_name(), layer.name()));
}

void check_fixed_axes(const Layer& layer, const Shape& input) {
  const LayerState& state = state_of(layer);
  for (const int axis : state.fixed_axes) {
    const Shape& built = state.built_for[0].shape;
    if (input.rank() >= -axis && compatible(input.end()[axis], built.end()[axis])) continue;
    throw LayerError(
        format_text("{} '{}' was built for inputs {} but got {}.\nCalls of one layer share its weights; make a second "
                    "{} for another width.",
                    layer.class_name(), layer.name(), built, input, layer.class_name()));
  }
}

/// The variables of a layer that its caller does not hold would be neither trained nor saved.
void check_registered(const Layer& layer, const Layer& caller) {
  if (state_of(caller).sublayer_bodies.contains(&layer.body()) || layer.weights().empty()) return;
  bool is_held = false;
  detail::for_each_layer(caller, [&](const Layer& held) { is_held |= held == layer; });
  if (is_held) return;
  throw LayerError(
      format_text("{} '{}' calls {} '{}', which has weights but is not its sublayer. Pass it to add_sublayer in build.",
                  caller.class_name(), caller.name(), layer.class_name(), layer.name()));
}

Tensors run_call(const Layer& layer, const Tensors& inputs, const CallArgs& args) {
  const LayerState& state = state_of(layer);
  const ActiveCall* caller = ActiveCall::current();
  const detail::Origin* around = detail::innermost_layer();
  const bool training = args.training.is_set() ? bool{args.training} : around != nullptr && around->training;
  const ActiveCall active(layer);
  const detail::OriginScope origin(detail::Origin::Kind::layer, state.name, training);
  const detail::UpdateScope updates;

  Tensors typed = inputs;
  for (Tensor& input : typed) {
    if (state.casts_inputs && is_floating(input.dtype()) && is_floating(state.dtype))
      input = ops::cast(input, state.dtype);
  }
  Tensors outputs = layer.body().call_many(typed, {.training = training});
  require(std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Tensor::defined)),
          "its call returned a Tensor without a value.");
  if (caller != nullptr) check_registered(layer, caller->layer);
  updates.close(inputs, outputs);
  return outputs;
}

Tensors add_to_sketch(const Layer& layer, const Tensors& inputs, const CallArgs& args, const Location& where) {
  const detail::EagerScope apart;
  detail::Trace scratch;
  const Specs outputs = specs_of(run_call(layer, scratch.add_inputs(specs_of(inputs)), args));
  return detail::add_sketch_node(std::make_shared<detail::LayerCall>(layer, args, where), inputs, outputs);
}

}  // namespace

TensorList Layer::operator()(const Tensors& inputs, const CallArgs& args, const Location& where) const {
  try {
    require(!inputs.empty(), "it needs an input.");
    if (!built()) {
      build_once(*this, inputs);
      note_if_made_in_trace(*this);
    }
    check_fixed_axes(*this, inputs[0].shape());
    return detail::any_in_sketch(inputs) ? add_to_sketch(*this, inputs, args, where) : run_call(*this, inputs, args);
  } catch (LayerError& error) {
    error.locate(where);
    throw;
  } catch (const InputError& error) {
    if (typeid(error) != typeid(InputError)) throw;
    throw LayerError(format_text("{} '{}': {}", class_name(), name(), error.cause()),
                     error.where().file.empty() ? where : error.where());
  }
}

Tensor Layer::operator()(const Tensor& x, const CallArgs& args, const Location& where) const {
  const TensorList outputs = (*this)(Tensors{x}, args, where);
  if (outputs.size() != 1) {
    refuse_at(where, "{} '{}' has {} outputs. Pass it a list, as in layer({{x}}), to get them all.", class_name(),
              name(), outputs.size());
  }
  return outputs[0];
}

}  // namespace lamina
