#pragma once

// Keras 2's files, and the `.h5` files that Keras 3 writes in their layout. Their JSON becomes Keras 3's.

#include <lamina/io/detail/model_file.h>

#include <set>

#include "containers/hdf5_file.h"
#include "keras/config.h"

namespace lamina::io {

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
Config upgraded_model(const Config& model, bool is_keras2, LayerNames& names);
/// Renames, converts or drops a class's old arguments. One that has no counterpart stays, and is refused later.
void upgrade_arguments(std::string& class_name, Config& arguments);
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
/// The same for a TensorFlowOpLayer with these arguments and tensors.
OpCallJson upgraded_raw_op(const Config& layer_arguments, std::vector<Config> tensors);

/// "mean_squared_error" is "MeanSquaredError".
std::string camel_case(std::string_view name);

bool has_legacy_layout(const Hdf5Reader& file);
/// The weights under `group`, by layer.
std::vector<LegacyLayer> read_legacy_weights(const Hdf5Reader& file, const std::string& group);

}  // namespace lamina::io
