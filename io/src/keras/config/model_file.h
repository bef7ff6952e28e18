#pragma once

#include <lamina/graph/config.h>
#include <lamina/graph/tensor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "layer_classes.h"

namespace lamina::io {

/// One `vars` group of a Keras weights file.
struct VariableGroup {
  /// The layer's, model's or optimizer's own name.
  std::string name = {};
  Tensors values = {};
};
/// By the path of the group that holds `vars`: "" (the model), "layers/dense_1", "optimizer".
using Weights = std::map<std::string, VariableGroup>;

/// A layer of the outermost model in a file of Keras 2's layout, with the weights of all layers in it.
struct LegacyLayer {
  std::string name = {};
  std::vector<std::string> weight_names = {};
  Tensors values = {};
};

/// The variables of one of Keras 2's optimizers.
struct Keras2Optimizer {
  /// Undefined where the optimizer did not save them.
  Tensor iterations = {}, momentum_product = {};
  Tensors slots = {};
  /// The optimizers of Keras 2.11 and later have Keras 3's order. Most earlier ones list one slot of all weights, and
  /// then the next slot.
  bool has_keras3_order = false;
};

/// A model as files hold it.
struct ModelFile {
  /// `{Sequential: {…}}` or `{Functional: {…}}`, whose arguments are those of a config's `model` section. Null in a
  /// plain weights file. In an entry of `layers`, `inputs` always names the call's inputs, so there a nested Functional
  /// has its own under `model_inputs`. Entries are in the order of calls, which is not the order that numbers the paths
  /// of `weights`: that is Keras's `model.layers`. docs/reference/files.md has the whole form.
  Config architecture = {};
  /// A config's `compile` section, or null.
  Config compile = {};
  Weights weights = {};
  /// In the place of `weights`, in a file of Keras 2's layout.
  std::optional<std::vector<LegacyLayer>> legacy_layers = {};
  /// What only lamina reads. It stays outside `layers/` and `optimizer/`, and is empty in Keras's own files.
  std::map<std::string, Tensor> extra_arrays = {};
  Config extra_state = {};
  /// What travels with the model, such as the encoding of its data: a map, or null.
  Config attachments = {};

  /// False for the JSON that Keras's `to_json` gives.
  bool has_weights = true;
  bool is_from_keras2 = false, is_from_theano = false;
  std::optional<Keras2Optimizer> keras2_optimizer = {};
  /// Gives the arrays with the file's values in the place of each placeholder. Null if the file has none.
  std::function<Tensors(Tensors)> read_deferred = {};
};

struct ModelReading {
  /// Large arrays that only training needs stay in the file, and placeholders stand for them.
  bool defers_training_state = false;
};

/// Reads a `.keras` file or its unzipped folder, a lamina checkpoint, a weights file, the JSON list of a weights file's
/// shards, a Keras 2 file, or the JSON of an architecture. The content decides.
ModelFile read_model_file(const std::filesystem::path& path, LayerClasses classes, const ModelReading& reading = {});
/// The same from memory, which deferred arrays still need. `origin` stands for the file's name in errors.
ModelFile read_model_bytes(std::span<const std::byte> bytes, const std::string& origin, LayerClasses classes,
                           const ModelReading& reading = {});
/// Whether it begins as one of those does.
bool is_model_file(const std::filesystem::path& path);
/// Refuses another framework's model, or what a failed download leaves in the place of one, and says what it is.
void refuse_foreign_model(const std::filesystem::path& path);

void write_keras_file(const std::filesystem::path& path, const ModelFile& model, LayerClasses classes);
/// Keras 3's `.weights.h5` layout. With an architecture, this is a lamina checkpoint.
void write_weights_file(const std::filesystem::path& path, const ModelFile& model, LayerClasses classes);
/// Writes that file beside `path`. The result syncs it and puts it in its place, and needs nothing of `model`.
std::function<void()> stage_weights_file(const std::filesystem::path& path, const ModelFile& model,
                                         LayerClasses classes);

}  // namespace lamina::io
