// A layer's bookkeeping: its name, weights and sublayers.

#include <lamina/graph/internal/ir.h>

#include <algorithm>

#include "core/inspect.h"
#include "core/layer_precision.h"
#include "core/layer_state.h"
#include "core/lora.h"
#include "core/names.h"
#include "core/quantizable.h"
#include "core/tracker.h"

namespace lamina {

using detail::state_of;

namespace {

void visit_once(const Layer& layer, std::unordered_set<const LayerBase*>& seen,
                const std::function<void(const Layer&)>& visit) {
  if (!seen.insert(&layer.body()).second) return;
  visit(layer);
  for (const detail::Sublayer& sublayer : state_of(layer).sublayers) visit_once(sublayer.layer, seen, visit);
}

void collect_by_path(const Layer& layer, const std::string& path, std::unordered_set<const LayerBase*>& seen,
                     std::vector<detail::LayerVariables>& found) {
  if (!seen.insert(&layer.body()).second) return;
  const detail::LayerState& state = state_of(layer);
  const detail::Quantizable* host = detail::as_quantizable(layer);
  found.push_back({path, layer, host != nullptr ? host->saved_variables() : state.saved_variables(), state.unsaved});
  // Keras walks attributes in the order of their names, which decides the path of a layer that has two.
  std::vector<detail::Sublayer> sublayers = state.sublayers;
  std::stable_sort(sublayers.begin(), sublayers.end(),
                   [](const auto& a, const auto& b) { return a.attribute < b.attribute; });
  detail::NameCounter by_class;
  for (const auto& [attribute, sublayer] : sublayers) {
    const std::string own =
        attribute.empty() ? "layers/" + by_class.next(detail::snake_case(sublayer.class_name())) : attribute;
    collect_by_path(sublayer, path.empty() ? own : format_text("{}/{}", path, own), seen, found);
  }
}

Tensor first_value(const WeightOptions& options, DType dtype, bool is_saved) {
  const Spec spec = {options.shape, dtype};
  if (!is_saved || !detail::PlaceholderScope::applies_to(spec)) return options.initializer(options.shape, dtype);
  // The initializer's seed is still drawn, so that later ones do not depend on the way in which a model was loaded.
  const Config& described = options.initializer.config();
  const Config arguments = described.is_map() ? described.arguments() : Config();
  if (arguments.find("seed") != nullptr && arguments.at("seed").is_null()) next_random_seed();
  return detail::placeholder(spec);
}

}  // namespace

detail::LayerState& detail::state_of(const LayerBase& body) { return *body.state_; }

void detail::set_remake(const Layer& layer, Remake remake) { state_of(layer).remake = remake; }

Variables detail::LayerState::saved_variables() const {
  Variables all = trainable_weights;
  all.insert(all.end(), other_weights.begin(), other_weights.end());
  return all;
}

void detail::for_each_layer(const Layer& root, const std::function<void(const Layer&)>& visit) {
  std::unordered_set<const LayerBase*> seen;
  visit_once(root, seen, visit);
}

bool detail::uses_precision(const Layer& root, Precision precision) {
  bool is_used = false;
  for_each_layer(root, [&](const Layer& layer) { is_used |= state_of(layer).dtype.precision() == precision; });
  return is_used;
}

std::vector<detail::LayerVariables> detail::variables_by_path(const Layer& root) {
  std::unordered_set<const LayerBase*> seen;
  std::vector<LayerVariables> found;
  collect_by_path(root, "", seen, found);
  return found;
}

Layer detail::adopt_layer(std::shared_ptr<LayerBase> body, const char* family, const char* class_name,
                          const std::string& name, bool trainable, DTypePolicy dtype, LayerTraits traits,
                          Regularizer activity_regularizer) {
  LayerState& state = state_of(*body);
  state.family = family;
  state.class_name = class_name;
  state.name = layer_name(name, class_name);
  state.dtype = dtype;
  state.traits = std::move(traits);
  state.activity_regularizer = std::move(activity_regularizer);
  if (state.traits.reads_ids || state.traits.is_model) state.casts_inputs = false;
  state.trainable.set(trainable);
  // A quantized default is for the layers that can take it.
  const bool takes_int8 = dynamic_cast<const Quantizable*>(body.get()) != nullptr || state.family == "custom" ||
                          state.traits.input_form == InputForm::query_value_key;
  require(
      takes_int8 || dtype.quantization() == Quantization::none || DTypePolicy().quantization() != Quantization::none,
      "{} cannot have the dtype {}. int8 is for Dense, EinsumDense, Embedding and attention.", class_name,
      dtype.config());
  const DTypePolicyScope for_sublayers(is_floating(dtype) ? dtype : DTypePolicy());
  body->set_up();
  state.is_set_up = true;
  return Layer(std::move(body));
}

LayerBase& Layer::body() const {
  require(body_ != nullptr, "this Layer was never made.");
  return *body_;
}

const std::string& Layer::name() const { return state_of(*this).name; }
const std::string& Layer::class_name() const { return state_of(*this).class_name; }
const LayerTraits& Layer::traits() const { return state_of(*this).traits; }
bool Layer::built() const { return state_of(*this).is_built; }
bool Layer::trainable() const { return state_of(*this).trainable.get(); }

Config Layer::config() const {
  if (body_ == nullptr) return {};
  Config arguments = body().arguments();
  arguments.set("name", name());
  if (arguments.find("trainable") != nullptr) arguments.set("trainable", trainable());
  if (const DTypePolicy policy = detail::written_policy(*this);
      policy.quantization() != state_of(*this).dtype.quantization())
    arguments.set("dtype", policy.config());
  return Config::object(state_of(*this).family, class_name(), std::move(arguments));
}

void Layer::set_trainable(bool trainable) const {
  if (trainable) detail::require_thawable(*this);
  detail::for_each_layer(*this, [&](const Layer& layer) {
    state_of(layer).trainable.set(trainable);
    for (const Variable& variable : state_of(layer).saved_variables()) detail::set_frozen(variable, !trainable);
    const detail::AdapterBody* adapter = detail::adapter_of(layer);
    if (adapter != nullptr && adapter->settings.is_in_config) detail::set_frozen(adapter->kernel, true);
  });
}

std::vector<Layer> Layer::layers() const {
  std::vector<Layer> direct;
  for (const detail::Sublayer& sublayer : state_of(*this).sublayers) direct.push_back(sublayer.layer);
  return direct;
}

Variables Layer::weights() const {
  Variables all;
  std::unordered_set<const detail::VariableState*> seen;
  detail::for_each_layer(*this, [&](const Layer& layer) {
    // A wrapper may list a weight of its layer as its own.
    for (const Variable& own : state_of(layer).saved_variables()) {
      if (seen.insert(own.identity()).second) all.push_back(own);
    }
  });
  return all;
}

Variables Layer::trainable_weights() const {
  Variables all = trainable() ? weights() : Variables();
  std::erase_if(all, [](const Variable& weight) { return !weight.trainable(); });
  return all;
}

Tensors Layer::get_weights() const {
  const Variables all = weights();
  return {all.begin(), all.end()};
}

void Layer::set_weights(const Tensors& values) const {
  const Variables all = weights();
  require(values.size() == all.size(), "'{}' has {} weights, but set_weights got {} tensors.{}", name(), all.size(),
          values.size(), built() ? "" : " It makes its weights at its first call.");
  Tensors typed;
  for (size_t i = 0; i < all.size(); ++i) {
    require(values[i].defined() && values[i].shape() == all[i].shape(),
            "weight {} of '{}', '{}', has shape {}, but set_weights got {}.", i, name(), detail::weight_path(all[i]),
            all[i].shape(), values[i].defined() ? to_text(values[i].shape()) : "an undefined tensor");
    require(values[i].concrete() || detail::Trace::active() != nullptr, "tensor {} of set_weights has no values.", i);
    require(all[i].dtype() != DType::int8 || !is_floating(values[i].dtype()),
            "weight {} of '{}', '{}', is int8, but set_weights got floats.", i, name(), detail::weight_path(all[i]));
    typed.push_back(ops::cast(values[i], all[i].dtype()));
  }
  for (size_t i = 0; i < all.size(); ++i) all[i].assign(typed[i]);
}

void Layer::reset_state() const {
  detail::for_each_layer(*this, [](const Layer& layer) {
    for (const auto& [variable, first] : state_of(layer).carried) variable.assign(first);
  });
}

Tensors Layer::losses() const {
  detail::LayerState& state = state_of(*this);
  std::unique_lock lock(state.mutex);
  require(state.hides_a_loss.empty(),
          "the layer '{}' adds a loss inside a branch, a loop, remat or a compiled call, from where it cannot be "
          "collected. Return the value, and add it outside.",
          state.hides_a_loss);
  const auto added = state.added_losses.find(std::this_thread::get_id());
  Tensors all = added != state.added_losses.end() ? added->second : Tensors();
  lock.unlock();
  const detail::Trace* trace = detail::Trace::active();
  std::erase_if(all, [&](const Tensor& loss) { return trace != nullptr ? !trace->sees(loss) : !loss.concrete(); });
  detail::for_each_layer(*this, [&](const Layer& layer) {
    for (const auto& [weight, regularizer] : state_of(layer).regularizers) {
      if (weight.trainable()) all.push_back(regularizer(weight));
    }
  });
  return all;
}

int64_t Layer::count_params() const {
  int64_t count = 0;
  for (const Variable& weight : weights()) count += weight.shape().elements();
  return count;
}

LayerBase::LayerBase() : state_(std::make_unique<detail::LayerState>()) {}
LayerBase::~LayerBase() = default;

void LayerBase::build_many(const Specs& inputs) { build(inputs.at(0).shape); }

Tensor LayerBase::call(const Tensor& /*x*/, const CallArgs& /*args*/) {
  refuse("it overrides neither call nor call_many.");
}

Tensors LayerBase::call_many(const Tensors& inputs, const CallArgs& args) {
  require(inputs.size() == 1, "it takes one input, got {}.", inputs.size());
  return {call(inputs[0], args)};
}

bool LayerBase::trainable() const { return state_->trainable.get(); }

Variable LayerBase::add_weight(const WeightOptions& options) {
  require(state_->is_building,
          "it makes the weight '{}' outside build. A weight made in call would be a new one at every call.",
          options.name);
  const Role role = options.role.value_or(options.trainable ? Role::weight : Role::statistic);
  const DType dtype = options.dtype.value_or(state_->dtype);
  require(is_floating(dtype) || !options.trainable || role != Role::weight,
          "its trainable weight '{}' needs a floating-point dtype, got {}.", options.name, dtype);
  VariableOptions settings{
      .trainable = options.trainable, .name = options.name, .role = role, .aggregation = options.aggregation};
  if (options.constraint) settings.constraint = options.constraint;
  const bool is_saved = role == Role::weight || role == Role::statistic;
  Variable weight(first_value(options, dtype, is_saved), std::move(settings));
  detail::set_weight_path(weight, state_->outer_path + state_->name + "/" + options.name);
  if (options.regularizer) state_->regularizers.emplace_back(weight, options.regularizer);
  if (role == Role::carried_state) state_->carried.emplace_back(weight, weight.read());
  if (!is_saved) return state_->unsaved.emplace_back(weight);
  (weight.trainable() ? state_->trainable_weights : state_->other_weights).push_back(weight);
  detail::set_frozen(weight, !trainable());
  return weight;
}

SeedGenerator LayerBase::add_seed_generator(std::optional<int64_t> seed) {
  require(state_->is_building, "it makes a seed generator outside build.");
  SeedGenerator generator(seed);
  state_->unsaved.push_back(generator.state());
  return generator;
}

Layer LayerBase::add_sublayer(const std::string& attribute, Layer layer) {
  require(state_->is_building || !state_->is_set_up, "it adds the sublayer '{}' outside set_up and build.", attribute);
  const auto has_attribute = [&](const detail::Sublayer& other) { return other.attribute == attribute; };
  require(!attribute.empty() && attribute != "vars" && attribute.find_first_of("/.") == std::string::npos &&
              std::none_of(state_->sublayers.begin(), state_->sublayers.end(), has_attribute),
          "each sublayer needs an attribute name of its own, other than 'vars' and without '/' or '.', got '{}'.",
          attribute);
  if (!trainable()) layer.set_trainable(false);
  detail::for_each_layer(layer, [&](const Layer& inner) {
    if (!inner.built()) detail::state_of(inner).outer_path.insert(0, state_->outer_path + state_->name + "/");
  });
  state_->sublayers.push_back({attribute, layer});
  state_->sublayer_bodies.insert(&layer.body());
  return layer;
}

int64_t LayerBase::fix_input_axis(const Shape& input, int axis) {
  const int index = input.axis(axis);
  require(input[index].known(), "its weights need a known length along axis {}, got shape {}.", axis, input);
  state_->fixed_axes.push_back(index - input.rank());
  return input[index];
}

void LayerBase::add_update(const std::function<void()>& make_updates) {
  const detail::UpdateScope scope;
  make_updates();
  scope.close_explicitly();
}

}  // namespace lamina
