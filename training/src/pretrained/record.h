#pragma once

// What a model keeps of the published model that some of its layers come from.

#include <lamina/io/internal/keras.h>
#include <lamina/layers/layer.h>

#include <map>

#include "core/base/restoration.h"

namespace lamina::detail {

/// With the tokenizer, it is enough to build those layers again, and to write the model back in the hub's layout.
struct Pretrained {
  /// `hf://…` as it was given, or the last part of a folder's path.
  std::string source;
  /// The hub's commit. A folder has none.
  std::string revision = {};
  /// The content of config.json and of the other JSON files that were read, apart from the tokenizer's.
  std::map<std::string, std::string> files = {};
  /// Tensors that no layer uses, but that Transformers looks for.
  std::map<std::string, Tensor> kept = {};
};
using PretrainedPtr = std::shared_ptr<const Pretrained>;

/// Those of `root` and of all layers in it, each once.
std::vector<PretrainedPtr> pretrained_in(const Layer& root);
std::vector<PretrainedPtr> pretrained_in(const io::ModelFile& file);
/// The layers that the file's record of this index is about.
std::vector<std::string> paths_of_pretrained(const io::ModelFile& file, size_t index);

void write_pretrained(const Layer& root, io::ModelFile& file);
/// Gives each layer what the file records for it. `paths` has the layers' places in the file, by their bodies.
void add_pretrained(Restoration& restoration, const Layer& root, const io::ModelFile& file,
                    const std::map<const LayerBase*, std::string>& paths);

}  // namespace lamina::detail
