// What happens around a layer's `call`: building, checks, the training mode, rounding, updates and errors' places.

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>

#include <algorithm>

#include "core/call_args.h"
#include "core/layer_state.h"
#include "core/quantizable.h"
#include "core/tracker.h"

namespace lamina {
namespace {

using detail::LayerState;
using detail::state_of;

/// The layer call that this thread is in.
class ActiveCall {
 public:
  explicit ActiveCall(const Layer& layer)
      : layer(layer), root_(current() != nullptr ? current()->root_ : this), outer_(std::exchange(innermost, this)) {}
  ~ActiveCall() { innermost = outer_; }
  ActiveCall(const ActiveCall&) = delete;
  ActiveCall& operator=(const ActiveCall&) = delete;

  /// The result is null outside any call, and in `build`.
  static const ActiveCall* current() { return detail::inside_layer_call() ? innermost : nullptr; }

  void add_loss(const Tensor& loss) const {
    if (detail::Trace::active() == root_->trace_) return root_->losses_.push_back(ops::sum(loss));
    const std::lock_guard lock(state_of(root_->layer).mutex);
    state_of(root_->layer).hides_a_loss = layer.name();
  }

  /// Leaves the added losses with the outermost layer.
  void finish() {
    LayerState& state = state_of(layer);
    if (root_ != this || (losses_.empty() && !state.has_added_losses)) return;
    const std::lock_guard lock(state.mutex);
    state.has_added_losses = true;
    state.added_losses[std::this_thread::get_id()] = std::move(losses_);
  }

  const Layer& layer;

 private:
  static inline thread_local const ActiveCall* innermost = nullptr;
  ActiveCall* root_;
  const ActiveCall* outer_;
  const detail::Trace* trace_ = detail::Trace::active();
  Tensors losses_;
};

/// An error that says which layer it is about.
class LayerError : public InputError {
 public:
  using InputError::InputError;
};

/// A function that makes such a layer anew at each trace would start with new weights each time.
void note_if_made_in_trace(const Layer& layer) {
  if (!state_of(layer).is_made_in_trace) return;
  detail::for_each_layer(layer, [&](const Layer& each) {
    const LayerState& state = state_of(each);
    if (state.is_made_in_trace && !(state.saved_variables().empty() && state.unsaved.empty()))
      detail::Trace::note_new_variable(format_text("the state of {} '{}'", layer.class_name(), layer.name()));
  });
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

/// Rounds `x`, which keeps its mask and the logits that a cross-entropy looks for.
Tensor in_precision(const Tensor& x, detail::Precision precision) {
  Tensor result = detail::rounded(x, precision);
  if (result.identity() == x.identity()) return result;
  for (const char* activation : {"softmax", "sigmoid"}) {
    if (const Tensor logits = detail::logits_of(x, activation); logits.defined())
      result = detail::with_logits(result, logits, activation);
  }
  return result.with_mask(x.mask());
}

/// The inputs in the layer's type, and with the masks that the call gives.
Tensors as_taken(const LayerState& state, Tensors inputs, const Tensors& masks) {
  require(masks.size() <= inputs.size(), "it got {} masks for {} inputs.", masks.size(), inputs.size());
  const detail::Precision precision = state.rounds_inputs ? state.dtype.precision() : detail::Precision::full;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& input = inputs[i];
    const Tensor mask = i < masks.size() && masks[i].defined() ? ops::cast(masks[i], DType::boolean) : input.mask();
    if (state.casts_inputs && is_floating(input.dtype()) && is_floating(state.dtype))
      input = in_precision(ops::cast(input, state.dtype), precision);
    input = input.with_mask(mask);
  }
  return inputs;
}

/// `values` and their masks, after `others`.
Tensors with_masks(const Tensors& values, Tensors others) {
  for (const Tensor& value : values) {
    others.push_back(value);
    if (value.mask().defined()) others.push_back(value.mask());
  }
  return others;
}

/// Divides by the number of rows, so that the penalty does not grow with the batch.
Tensor for_each_row(const Tensor& penalty, const Tensor& output) {
  return output.rank() == 0 ? penalty : penalty / ops::maximum(ops::size(output, 0, penalty.dtype()), 1);
}

Tensors call_body(const Layer& layer, const Tensors& inputs, const CallArgs& args) {
  const detail::Precision precision = state_of(layer).dtype.precision();
  const detail::PrecisionScope products(precision);
  Tensors outputs = layer.body().call_many(inputs, args);
  require(std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Tensor::defined)),
          "its call returned a Tensor without a value.");
  for (Tensor& output : outputs) output = in_precision(output, precision);
  return outputs;
}

/// For a recurrent layer with `keras3_masks`: no step is skipped, but the sequences among the outputs keep the mask.
Tensors call_past_mask(const Layer& layer, Tensors inputs, const CallArgs& args) {
  const Tensor sequence = std::exchange(inputs[0], inputs[0].with_mask({}));
  Tensors outputs = call_body(layer, inputs, args);
  for (Tensor& output : outputs) {
    if (output.rank() == sequence.rank()) output = output.with_mask(sequence.mask());
  }
  return outputs;
}

/// A frozen layer of a published model has no dropout, so that a frozen base gives the same for a row each time.
bool always_infers(const LayerState& state) {
  return state.heritage.pretrained != nullptr && !state.traits.is_model && !state.trainable.get();
}

Tensors run_call(const Layer& layer, const Tensors& inputs, const CallArgs& args) {
  const LayerState& state = state_of(layer);
  const ActiveCall* caller = ActiveCall::current();
  const detail::Origin* around = detail::innermost_layer();
  const bool training =
      args.training.is_set() ? bool{args.training} : around != nullptr && around->training && !always_infers(state);
  ActiveCall active(layer);
  const detail::OriginScope origin(detail::Origin::Kind::layer, state.name, training);
  const detail::UpdateScope updates;

  const Tensors taken = as_taken(state, inputs, args.mask);
  CallArgs own = args;
  own.training = training;
  own.mask.clear();
  const bool hides_mask = state.states_hide_mask && !args.initial_state.empty() && args.mask.empty();
  Tensors outputs = hides_mask ? call_past_mask(layer, taken, own) : call_body(layer, taken, own);
  if (caller != nullptr) check_registered(layer, caller->layer);
  if (state.traits.passes_mask && !outputs.empty() && !outputs[0].mask().defined())
    outputs[0] = outputs[0].with_mask(taken[0].mask());
  if (state.activity_regularizer) {
    const detail::PrecisionScope plain(detail::Precision::full);
    for (const Tensor& output : outputs) active.add_loss(for_each_row(state.activity_regularizer(output), output));
  }
  active.finish();
  updates.close(with_masks(outputs, {}));
  return outputs;
}

Tensors with_keywords(Tensors inputs, const CallArgs& args) {
  for (const Tensor& keyword : detail::keyword_tensors(args)) inputs.push_back(keyword);
  return inputs;
}

/// `all` ends with the tensors of `args`.
OpPtr call_op(const Layer& layer, Tensors all, const CallArgs& args, const Location& where) {
  return std::make_shared<detail::LayerCall>(layer, detail::take_keyword_tensors(args, all), where);
}

Tensors add_to_symbolic_graph(const Layer& layer, const Tensors& inputs, const CallArgs& args, const Location& where) {
  const detail::EagerScope apart;
  detail::Trace scratch;
  const Tensors all = detail::with_derivation_nodes(with_keywords(inputs, args));
  Tensors traced = scratch.add_inputs(specs_of(all));
  const CallArgs traced_args = detail::take_keyword_tensors(args, traced);
  const Specs outputs = specs_of(run_call(layer, traced, traced_args));
  return detail::add_symbolic_graph_node(call_op(layer, all, args, where), all, outputs);
}

/// A result may yet become part of a model, as a position Embedding's does. The model must then hold the call.
Tensors call_outside_symbolic_graph(const Layer& layer, const Tensors& inputs, const CallArgs& args,
                                    const Location& where) {
  Tensors outputs = run_call(layer, inputs, args);
  if (!detail::keeps_derivations()) return outputs;
  const Tensors all = with_keywords(inputs, args);
  const bool learns = !layer.trainable_weights().empty();
  return detail::with_derivation(
      std::move(outputs), all, [&](const Tensors& operands) { return call_op(layer, operands, args, where); },
      learns ? format_text("{} '{}'", layer.class_name(), layer.name()) : "");
}

template <class Call>
Tensors checked_call(const Layer& layer, const Tensors& inputs, const CallArgs& args, const Location& where,
                     Call call) {
  try {
    require(!inputs.empty(), "it needs an input.");
    const CallArgs checked = detail::checked_call_args(args, layer.traits().keywords);
    if (!layer.built()) {
      detail::build_once(layer, specs_of(inputs));
      note_if_made_in_trace(layer);
    }
    check_fixed_axes(layer, inputs[0].shape());
    return call(layer, inputs, checked, where);
  } catch (LayerError& error) {
    error.locate(where);
    throw;
  } catch (const InputError& error) {
    if (typeid(error) != typeid(InputError)) throw;
    throw LayerError(format_text("{} '{}': {}", layer.class_name(), layer.name(), error.cause()),
                     error.where().file.empty() ? where : error.where());
  }
}

}  // namespace

void detail::build_once(const Layer& layer, const Specs& inputs) {
  LayerState& state = state_of(layer);
  const std::lock_guard lock(state.mutex);
  if (state.is_built) return;
  const detail::EagerScope outside_traces;
  const ContainerScope container(state.container);
  const detail::PrecisionScope plain(detail::Precision::full);
  const detail::DTypePolicyScope for_sublayers(is_floating(state.dtype) ? state.dtype : DTypePolicy());
  state.built_for.clear();
  for (const Spec& input : inputs) state.built_for.push_back(detail::without_symbols(input));
  const std::vector<detail::Sublayer> sublayers = state.sublayers;
  state.is_building = true;
  try {
    layer.body().build_many(Specs(state.built_for));
  } catch (...) {
    // The next call builds from the start.
    state.is_building = false;
    state.trainable_weights = state.other_weights = state.unsaved = {};
    state.fixed_axes.clear();
    state.regularizers.clear();
    state.carried.clear();
    state.sublayers = sublayers;
    throw;
  }
  state.is_building = false;
  if (Quantizable* host = as_quantizable(layer); host != nullptr && state.dtype.quantization() != Quantization::none)
    host->quantize(state.dtype.quantization(), !PlaceholderScope::applies_to(host->kernels().at(0).spec()));
  state.is_built = true;
}

void LayerBase::add_loss(const Tensor& loss) {
  require(ActiveCall::current() != nullptr, "add_loss works only in a layer's call.");
  ActiveCall::current()->add_loss(loss);
}

Tensors detail::call_in_symbolic_graph(const Layer& layer, const Tensors& inputs, const CallArgs& args,
                                       const Location& where) {
  return checked_call(layer, inputs, args, where, add_to_symbolic_graph);
}

TensorList Layer::operator()(const Tensors& inputs, const CallArgs& args, const Location& where) const {
  const bool is_symbolic =
      detail::any_in_symbolic_graph(inputs) || detail::any_in_symbolic_graph(detail::keyword_tensors(args));
  return checked_call(*this, inputs, args, where, is_symbolic ? add_to_symbolic_graph : call_outside_symbolic_graph);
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
