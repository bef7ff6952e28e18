#pragma once

#include <lamina/graph/container.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/layers/layer.h>

#include <mutex>
#include <thread>
#include <unordered_set>

#include "core/heritage.h"

namespace lamina::detail {

struct UpdateReport;

struct Sublayer {
  /// Empty for a network's layers, whose paths follow from their classes.
  std::string attribute;
  Layer layer;
};

struct LayerState {
  std::string family, class_name, name;
  /// "attention/": the names of the layers that hold it.
  std::string outer_path;
  DTypePolicy dtype = DType::float32;
  /// A network leaves its inputs' types to its Input layers.
  bool casts_inputs = true;
  /// Whether a mixed policy rounds the inputs. Keras's LayerNormalization and GroupNormalization take theirs as they
  /// are.
  bool rounds_inputs = true;
  /// A recurrent layer's `keras3_masks`.
  bool states_hide_mask = false;
  LayerTraits traits;
  Regularizer activity_regularizer;
  TracedFlag trainable{true};
  /// Where `build` puts its variables.
  std::string container = current_container();
  bool is_made_in_trace = Trace::active() != nullptr;

  /// Held while the layer is built, and for `report`.
  std::recursive_mutex mutex;
  std::atomic<bool> is_built = false;
  bool is_building = false, is_set_up = false;
  Specs built_for;
  /// The input axes that must keep their lengths, counted from the back.
  std::vector<int> fixed_axes;

  /// Each list is in the order in which its variables were made.
  Variables trainable_weights, other_weights, unsaved;
  std::vector<Sublayer> sublayers;
  std::unordered_set<const LayerBase*> sublayer_bodies;

  std::vector<std::pair<Variable, Regularizer>> regularizers;
  /// The carried state, with its first values.
  std::vector<std::pair<Variable, Tensor>> carried;

  std::shared_ptr<const UpdateReport> report;
  /// The losses of each thread's last call, where that had any and no other layer made it. Guarded by `mutex`.
  std::unordered_map<std::thread::id, Tensors> added_losses;
  /// A layer that added a loss where it cannot be collected. Guarded by `mutex`.
  std::string hides_a_loss;
  std::atomic<bool> has_added_losses = false;

  Heritage heritage;
  /// Null for a built-in layer, which is made again from its config.
  Remake remake = nullptr;

  Variables saved_variables() const;
};

inline LayerState& state_of(const Layer& layer) { return state_of(layer.body()); }

/// Builds the layer for such inputs, unless it is built.
void build_once(const Layer& layer, const Specs& inputs);

/// Adds the call to a model under construction, even if all its inputs are constants.
Tensors call_in_symbolic_graph(const Layer& layer, const Tensors& inputs, const CallArgs& args, const Location& where);

/// Calls `visit` with `root` and all layers in it, parents first, each once.
void for_each_layer(const Layer& root, const std::function<void(const Layer&)>& visit);

/// A layer's call on tensors that come from an Input. Those of `args` are its node's last inputs.
class LayerCall final : public Op {
 public:
  LayerCall(Layer layer, CallArgs args, Location where)
      : layer(std::move(layer)), args(std::move(args)), where(std::move(where)) {}
  std::string_view name() const override { return "layer_call"; }
  Effect effect() const override { return Effect::stateful; }
  Specs infer(const Specs& /*inputs*/) const override { throw Error("a layer call's shapes come from tracing it."); }

  Layer layer;
  CallArgs args;
  Location where;
};

}  // namespace lamina::detail
