#pragma once

#include <lamina/layers/layer.h>

namespace lamina::detail {

class Provenance;
struct Pretrained;
class TextTokenizer;

/// What a layer keeps of the model that it was loaded or trained in, for the next model that is made of it.
struct Heritage {
  std::shared_ptr<const Provenance> provenance;
  /// The published model that it is a part of, or null.
  std::shared_ptr<const Pretrained> pretrained;
  /// The tokenizer whose ids pick its weights, or null.
  std::shared_ptr<const TextTokenizer> tokenizer;
  /// No other weights lay between that model's inputs and this layer's.
  bool was_first = false;
  /// The output that it gave.
  std::optional<size_t> output;
  /// Its weights come from a file.
  bool is_loaded = false;
  /// Those weights were trained on pictures as Keras reads them.
  bool expects_keras_pictures = false;
};

Heritage& heritage_of(const Layer& layer);

}  // namespace lamina::detail
