#pragma once

#include <lamina/graph/config.h>
#include <lamina/graph/tensor.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>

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

/// A model as files hold it.
struct ModelFile {
  /// `{Sequential: {…}}` or `{Functional: {…}}`, whose arguments are those of a config's `model` section. Null in a
  /// plain weights file. In an entry of `layers`, `inputs` always names the call's inputs, so there a nested Functional
  /// has its own under `model_inputs`. Entries are in the order of calls, which is not the order that numbers the paths
  /// of `weights`: that is Keras's `model.layers`. docs/files.md has the whole form.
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
};

/// Reads a `.keras` file, a lamina checkpoint, a weights file or a Keras 2 file. The content decides.
ModelFile read_model_file(const std::filesystem::path& path);
/// The same from memory. `origin` stands for the file's name in errors.
ModelFile read_model_bytes(std::span<const std::byte> bytes, const std::string& origin);
/// Whether the file begins as a zip archive or an HDF5 file does.
bool is_model_file(const std::filesystem::path& path);

void write_keras_file(const std::filesystem::path& path, const ModelFile& model);
/// Keras 3's `.weights.h5` layout. With an architecture, this is a lamina checkpoint.
void write_weights_file(const std::filesystem::path& path, const ModelFile& model);

}  // namespace lamina::io
