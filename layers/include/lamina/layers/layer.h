#pragma once

#include <lamina/graph/random.h>
#include <lamina/layers/call_args.h>
#include <lamina/layers/detail/make_layer.h>
#include <lamina/layers/dtype_policy.h>
#include <lamina/layers/initializers.h>
#include <lamina/layers/layer_traits.h>
#include <lamina/layers/penalties.h>
#include <lamina/layers/update.h>

#include <functional>
#include <memory>
#include <optional>

/// LAMINA_OPTIONS, with the three options that every layer has.
#define LAMINA_LAYER_OPTIONS(...)                                                                                 \
  LAMINA_OPTIONS(                                                                                                 \
      __VA_ARGS__ __VA_OPT__(, )(bool, trainable, true,                                                           \
                                 "Lets training change the layer's weights; false freezes them."),                \
      (::lamina::DTypePolicy, dtype, {}, "The type that the layer computes in; null takes the model's default."), \
      (std::string, name, {}, "The layer's name in its model; without one it is named after its class."))

namespace lamina {

/// As a default argument, the caller's own line.
inline Location call_site(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

struct LoraOptions {
  LAMINA_OPTIONS(  //
      (int, rank, {}, required, positive, "The rank of the change that each adapter can make to its kernel."),
      (std::optional<double>, alpha, {}, positive, "Scales each adapter by alpha / rank; null is the rank."),
      (std::vector<std::string>, layers, {},
       "The names, paths or classes of the layers to adapt; without any, attention's query and value products."))
};

/// A handle to a layer: a copy is the same layer.
class Layer {
 public:
  using Traits = LayerTraits;

  Layer() = default;
  explicit Layer(std::shared_ptr<LayerBase> body) : body_(std::move(body)) {}

  /// Builds the layer at its first call. On tensors that come from an Input, it adds the call to the model to be.
  Tensor operator()(const Tensor& x, const CallArgs& args = {}, const Location& where = call_site()) const;
  TensorList operator()(const Tensors& inputs, const CallArgs& args = {}, const Location& where = call_site()) const;
  TensorList operator()(std::initializer_list<Tensor> inputs, const CallArgs& args = {},
                        const Location& where = call_site()) const {
    return (*this)(Tensors(inputs), args, where);
  }

  const std::string& name() const;
  const std::string& class_name() const;
  const LayerTraits& traits() const;
  /// `{Class: {arguments}}`, from which `from_config` makes a new one. So a Layer can be another's option.
  Config config() const;
  static Layer from_config(const Config& config);
  bool built() const;

  bool trainable() const;
  /// Freezes or thaws it with all its sublayers. It takes effect at the next call or step.
  void set_trainable(bool trainable) const;
  /// Adds low-rank adapters (LoRA), which files get merged into their kernels. A built Dense, EinsumDense, Embedding or
  /// convolution becomes as if it had `lora_rank`. A model is frozen, but for the adapters of its `layers`.
  void enable_lora(const LoraOptions& options) const;
  /// Rounds the kernels of each built Dense, EinsumDense and Embedding in it, which then no longer train. "int8" is
  /// Keras's mode, and also rounds their inputs, which "int8_weights" does not. "bfloat16" rounds only frozen kernels.
  void quantize(const std::string& mode) const;

  /// Its direct sublayers. For a model these are its layers, in Keras's order.
  std::vector<Layer> layers() const;
  /// Its weights and statistics and those of its sublayers, each once, in Keras's order.
  Variables weights() const;
  Variables trainable_weights() const;
  int64_t count_params() const;
  /// The present values of `weights()`. Later training does not change them.
  Tensors get_weights() const;
  /// Gives `weights()` these values. If their number or one shape does not fit, none changes.
  void set_weights(const Tensors& values) const;

  /// Sets the carried state in it, such as a stateful RNN's, back to its first values.
  void reset_state() const;

  /// Scalars to add to the loss: the penalties of its trainable weights, each once, and what `add_loss` and activity
  /// regularizers gave in this thread's last call of it, where no other layer made that call.
  Tensors losses() const;

  /// The updates of a training call: the least that must be run for all its stateful ops to run. They come from a trace
  /// that is never run, of the model's inputs or of the inputs that the layer was built for.
  Updates updates() const;
  Updates updates(UpdateKind kind) const;
  /// Those that depend on some of a model's inputs, or on the inputs of a call on these tensors. For `{}`, the
  /// unconditional ones.
  Updates updates_for(const TensorList& inputs) const;
  /// Every stateful op of that trace, also those that run anyway because the outputs or an update need them.
  Updates writes() const;
  /// Runs the unconditional ones among the writes, which need no input.
  void run_unconditional_updates() const;

  bool operator==(const Layer& other) const { return body_ == other.body_; }
  LayerBase& body() const;

 private:
  std::shared_ptr<LayerBase> body_;
};

struct WeightOptions {
  Shape shape = {};
  Initializer initializer = "glorot_uniform";
  /// Default: the layer's.
  std::optional<DType> dtype = {};
  Regularizer regularizer = {};
  Constraint constraint = {};
  bool trainable = true;
  std::string name = "weight";
  /// Default: a weight if it is trainable, else a statistic. Carried state is neither frozen nor saved.
  std::optional<Role> role = {};
  /// Default: the sum for a metric, else the mean.
  std::optional<Aggregation> aggregation = {};
};

/// What a layer does. Derive from LayerBody, and override `build` and `call` or their `_many` forms. A body may declare
/// any of LayerTraits, and may have an option `activity_regularizer`, which is applied to its outputs.
class LayerBase {
 public:
  LayerBase();
  virtual ~LayerBase();
  LayerBase(const LayerBase&) = delete;
  LayerBase& operator=(const LayerBase&) = delete;

  /// Runs once the options are set, to check them against each other and to add sublayers.
  virtual void set_up() {}
  /// Makes the weights, before the first call and outside any trace.
  virtual void build(const Shape& /*input*/) {}
  virtual void build_many(const Specs& inputs);
  /// Writes to variables need no bookkeeping: the update tracker finds them.
  virtual Tensor call(const Tensor& x, const CallArgs& args);
  virtual Tensors call_many(const Tensors& inputs, const CallArgs& args);
  virtual Config arguments() const = 0;

 protected:
  bool trainable() const;
  /// Only in `build`.
  Variable add_weight(const WeightOptions& options);
  /// Only in `build`. Its state goes into checkpoints.
  SeedGenerator add_seed_generator(std::optional<int64_t> seed = {});
  /// In `set_up` or `build`. `attribute` is the sublayer's path in weights files.
  Layer add_sublayer(const std::string& attribute, Layer layer);
  /// In `build`: the weights were made for the length of this axis, so later calls must have it too.
  int64_t fix_input_axis(const Shape& input, int axis);

  /// In `call`: runs `make_updates`, and registers its stateful ops as updates even if the outputs need them anyway.
  static void add_update(const std::function<void()>& make_updates);
  /// In `call`: adds the sum of `loss` to the model's loss.
  static void add_loss(const Tensor& loss);

 private:
  friend detail::LayerState& detail::state_of(const LayerBase& body);

  std::unique_ptr<detail::LayerState> state_;
};

template <class LayerOptions>
struct LayerBody : LayerBase {
  using Options = LayerOptions;
  Options options;

  Config arguments() const override { return write_options(options); }
};

/// The handle of a layer that you wrote: `using Center = LayerOf<CenterBody>;`
template <class LayerBodyType>
struct LayerOf : Layer {
  using Body = LayerBodyType;
  LayerOf() : LayerOf(typename Body::Options{}) {}
  explicit LayerOf(typename Body::Options options) : Layer(detail::make_layer<Body>(std::move(options), "custom")) {
    detail::set_remake(*this, remake);
  }
  Body* operator->() const { return &static_cast<Body&>(body()); }

 private:
  static Layer remake(const Layer& layer, const detail::LayerCloner& clone) {
    typename Body::Options options = static_cast<const Body&>(layer.body()).options;
    options.name = layer.name();
    options.trainable = layer.trainable();
    Body::Options::describe(options, [&]<class Value>(const char*, Value& value, const auto&...) {
      if constexpr (std::same_as<Value, Layer>) {
        value = clone(value);
      } else if constexpr (std::same_as<Value, std::optional<Layer>>) {
        if (value) value = clone(*value);
      } else if constexpr (std::same_as<Value, std::vector<Layer>>) {
        for (Layer& each : value) each = clone(each);
      }
    });
    return LayerOf(std::move(options));
  }
};

Registry<Layer>& layer_registry();

/// Lets configs and saved models name your layer: `register_layer<Center>()`.
template <class Handle>
void register_layer() {
  using Body = typename Handle::Body;
  using Options = typename Body::Options;
  layer_registry().add<Options>(Body::class_name, [](const Options& options) { return Handle(options); });
  layer_registry().set_traits(Body::class_name, detail::traits_of<Body>());
}

}  // namespace lamina
