#pragma once

#include <lamina/layers/network.h>
#include <lamina/training/callbacks.h>
#include <lamina/training/dataset.h>
#include <lamina/training/metrics.h>
#include <lamina/training/optimizers.h>
#include <lamina/training/per_output.h>

#include <map>

namespace lamina {

namespace detail {
struct ModelState;
}

using Losses = PerOutput<Loss>;
using LossWeights = PerOutput<double>;
using Metrics = PerOutput<Metric>;

struct CompileOptions {
  /// The optimizer that updates the weights. Only `fit` needs one.
  std::optional<Optimizer> optimizer = {};
  /// The loss to minimize: one for all outputs, or an item for each. A list for one output is the sum of its losses. A
  /// model whose layers add a loss needs none, nor does a language model that trains on a Source of texts.
  Losses loss = {};
  /// The weight of each loss in the sum, laid out as `loss` is.
  LossWeights loss_weights = {};
  /// The scores to log: a list for a single output; for several, an item or a list for each.
  Metrics metrics = {};
  /// The metrics that the sample weights and class weights count for.
  Metrics weighted_metrics = {};
  /// Wraps the optimizer in a LossScaleOptimizer if a layer's `dtype` is "mixed_float16".
  bool auto_scale_loss = true;

  /// Reads a config's `compile` section.
  static CompileOptions from_config(const Config& config);
};

/// Weights by class, where a class left out has 1; or "balanced", which gives all classes the same total weight.
struct ClassWeight {
  ClassWeight() = default;
  ClassWeight(const char* name);
  ClassWeight(std::initializer_list<std::pair<const int, double>> list) : weights(list) {}
  static ClassWeight from_config(const Config& config);

  /// The weights by number: the class's name if any class has a number for its name, and else its place, from 0.
  std::map<int, double> weights;
  bool balanced = false;
  /// The weights by name, for the classes of a table or a folder.
  std::map<std::string, double> named;
};

struct FitOptions {
  /// The number of rows in each training step.
  int batch_size = 32;
  /// The number of passes over the training data.
  int epochs = 1;
  /// Shows progress on standard error: a bar on a terminal, and a line an epoch elsewhere.
  bool verbose = true;
  /// What else acts during training, such as EarlyStopping, in order.
  Callbacks callbacks = {};
  /// Validates on this share of the rows, unless there is `validation_data`: the last ones, or the last of each class
  /// if they are sorted by class.
  double validation_split = 0;
  /// The rows to evaluate on after each epoch.
  std::optional<Dataset> validation_data = {};
  /// Takes the training rows in a new random order in each epoch.
  bool shuffle = true;
  /// Weighs the training rows, and only those, by their class.
  ClassWeight class_weight = {};
  /// The weights of the rows, as in Data.
  TensorList sample_weight = {};
  /// The epoch to start at, to go on from a checkpoint: the epochs before it count as done.
  int initial_epoch = 0;
  /// Ends an epoch after this many steps. The next one goes on in the data where it stopped.
  std::optional<int> steps_per_epoch = {};
  /// The run folder, for the checkpoint, history.csv and model.keras. With one, SIGINT and SIGTERM save the run and end
  /// `fit` with an InterruptedError.
  std::string output = {};
  /// How often the run is saved into `output`.
  SaveFrequency checkpoint_every = {};
  /// Goes on from the folder's checkpoint, if it has one. Else a folder that holds a run is refused.
  bool resume = false;
  /// Computes what frozen layers give for each row only once, where that is safe, fits into memory and saves time.
  bool cache_frozen = true;
};

/// A signal has ended `fit`, whose run is saved.
class InterruptedError : public Error {
 public:
  using Error::Error;
};

struct EvaluateOptions {
  /// The number of rows in each step.
  int batch_size = 32;
  /// The weights of the rows, as in Data.
  TensorList sample_weight = {};
  /// The callbacks whose `on_test_…` hooks run.
  Callbacks callbacks = {};
};

struct BatchOptions {
  /// The number of rows in each step.
  int batch_size = 32;
  /// The callbacks whose `on_predict_…` hooks run.
  Callbacks callbacks = {};
};

struct TrainOnBatchOptions {
  /// The weights of the rows, as in Data.
  TensorList sample_weight = {};
  /// Weighs the rows by their class.
  ClassWeight class_weight = {};
};

struct TestOnBatchOptions {
  /// The weights of the rows, as in Data.
  TensorList sample_weight = {};
};

struct LoadWeightsOptions {
  LAMINA_OPTIONS(  //
      (bool, by_name, false,
       "Finds each layer in the file by its name, at any depth, and skips those that the file lacks."),
      (bool, skip_mismatch, false, "Skips layers whose weights do not fit; a warning lists all skipped layers."))
};

/// The logs of each epoch.
using History = std::vector<Logs>;

/// A network that can be trained. Each step of `fit`, `evaluate` and `predict` is one compiled function.
class Model : public Network {
 public:
  Model(const TensorList& inputs, const TensorList& outputs, const NetworkOptions& options = {});
  /// Shares the network's layers.
  explicit Model(const Network& network);

  void compile(const CompileOptions& options) const;
  bool compiled() const;
  Optimizer optimizer() const;

  /// Trains the model. All data is checked before the first step. Any numeric type is converted, and an array may lack
  /// a last axis of length 1. A loss that is no longer finite ends `fit` with an Error.
  History fit(const TensorList& x, const TensorList& y, const FitOptions& options = {}) const;
  Logs evaluate(const TensorList& x, const TensorList& y, const EvaluateOptions& options = {}) const;
  TensorList predict(const TensorList& x, const BatchOptions& options = {}) const;
  /// The rows of a reader or a map are checked as they are read. `evaluate` and `predict` never shuffle.
  History fit(const Dataset& data, const FitOptions& options = {}) const;
  Logs evaluate(const Dataset& data, const EvaluateOptions& options = {}) const;
  TensorList predict(const Dataset& data, const BatchOptions& options = {}) const;

  /// Takes one step of the optimizer on all these rows, and gives their loss and metrics from before the step.
  Logs train_on_batch(const TensorList& x, const TensorList& y, const TrainOnBatchOptions& options = {}) const;
  /// Gives the loss and metrics of these rows, from one step that changes no weight.
  Logs test_on_batch(const TensorList& x, const TensorList& y, const TestOnBatchOptions& options = {}) const;
  /// Gives the outputs for these rows, from one step.
  TensorList predict_on_batch(const TensorList& x) const;

  /// As for a layer, but a layer that reads a table's columns does not round them, since they differ in scale.
  void quantize(const std::string& mode) const;

  /// Writes a `.keras` file, with the compile settings and the optimizer's state, or else an `.onnx` file.
  void save(const std::string& path) const;
  /// Writes a `.weights.h5` file.
  void save_weights(const std::string& path) const;
  /// Loads the weights of any model or weights file. If one weight does not fit, none changes.
  void load_weights(const std::string& path, const LoadWeightsOptions& options = {}) const;

  detail::ModelState& model_state() const { return *state_; }

 private:
  std::shared_ptr<detail::ModelState> state_;
};

/// A model whose layers follow one another. Without an Input first, it is built by its first call or data.
class Sequential : public Model {
 public:
  explicit Sequential(const std::vector<Layer>& layers = {}, const NetworkOptions& options = {},
                      const Location& where = call_site());
  explicit Sequential(std::initializer_list<Layer> layers, const NetworkOptions& options = {},
                      const Location& where = call_site())
      : Sequential(std::vector<Layer>(layers), options, where) {}
  void add(const Layer& layer, const Location& where = call_site()) const;
};

/// Reads a `.keras` file, a checkpoint, a Keras 2 model, or a pretrained model: `hf://OWNER/NAME` or its folder.
/// Compile settings that lamina lacks stop only `fit` and `evaluate`.
Model load_model(const std::string& path);

/// Makes a model of the same architecture from new layers, with newly drawn weights. It is not compiled, and has no
/// encoding of tables or pictures.
Model clone_model(const Model& model);

}  // namespace lamina
