#pragma once

// Keras 2's files, and the `.h5` files that Keras 3 writes in their layout. Their JSON becomes Keras 3's.

#include <set>

#include "keras/config/config.h"
#include "keras/config/layer_classes.h"
#include "keras/config/model_file.h"
#include "keras/weights/variable_reader.h"

namespace lamina::io {

/// What a file says of the Keras that wrote it. Either may be empty.
struct KerasRelease {
  std::string version = {}, backend = {};

  bool is_keras2() const { return !version.starts_with("3."); }
};

/// Keras 2 allows '/' in a layer's name. This gives each such name another, which no layer has.
class LayerNames {
 public:
  /// Takes note of all the text in `json`.
  explicit LayerNames(const Config& json) { reserve(json); }
  std::string of(const std::string& name);

 private:
  void reserve(const Config& json);

  std::set<std::string> taken_;
  std::map<std::string, std::string> replaced_;
};

/// `model` with its `compile_config`, if any, as Keras 3 writes it in a `.keras` file.
Config upgraded_model(const Config& model, const KerasRelease& release, LayerNames& names, LayerClasses classes);
/// Renames, converts or drops a class's old arguments. One that has no counterpart stays, and is refused later.
void upgrade_arguments(std::string& class_name, Config& arguments);
/// Replaces an upgraded UpSampling2D of `model` whose bilinear interpolation was not today's, or refuses it.
void upgrade_interpolation(Config& layer, const KerasRelease& release, const Config& model);
/// Makes the AddLoss layers in the arguments of an upgraded Functional part of its graph, and drops its AddMetric
/// layers. That gives its first output another name.
void connect_added_losses(Config& arguments, LayerNames& names);
/// `outputs` are the names of the model's outputs. What it does not understand stays as it is.
Config upgraded_compile(const Config& settings, const std::vector<std::string>& outputs);

struct OpCallJson {
  std::string name;
  std::vector<Config> arguments;
  Config keywords;
};
/// The Keras op for a call of the TensorFlow function `function`, such as "math.multiply". An unknown one keeps its
/// name.
OpCallJson upgraded_op(const std::string& function, Config first_argument, Config keywords);
/// The Keras op for a TensorFlowOpLayer with these arguments and tensors.
OpCallJson upgraded_raw_op(const Config& layer_arguments, std::vector<Config> tensors);

/// "mean_squared_error" is "MeanSquaredError".
std::string camel_case(std::string_view name);

bool has_legacy_layout(const Hdf5Reader& file);
/// Gives `model` the layers' weights and the optimizer's state.
void read_legacy_variables(const VariableReader& file, const KerasRelease& release, ModelFile& model);
/// Takes the optimizer's groups out of the weights of an archive from Keras 2.
std::optional<Keras2Optimizer> take_keras2_optimizer(Weights& weights);

/// Whether a layer has weights in the layout of cuDNN or of Theano.
bool has_foreign_kernels(const std::vector<LegacyLayer>& layers, const KerasRelease& release);
/// Brings those into the usual layout, and the optimizer's `slots` with them.
void convert_kernels(std::vector<LegacyLayer>& layers, Tensors& slots, const KerasRelease& release);

/// One tensor among the arguments of a call in Keras 3's JSON.
inline Config tensor_json(Config history) {
  return Config::map(
      {{"class_name", "__keras_tensor__"}, {"config", Config::map({{"keras_history", std::move(history)}})}});
}

inline Config layer_json(const std::string& class_name, Config arguments, const char* module = "keras.layers") {
  return Config::map({{"module", module}, {"class_name", class_name}, {"config", std::move(arguments)}});
}

}  // namespace lamina::io
