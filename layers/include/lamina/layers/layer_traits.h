#pragma once

#include <lamina/layers/call_args.h>

namespace lamina {

/// How Keras passes a layer its inputs, and so how a model file holds its calls.
enum class InputForm : uint8_t {
  /// `layer(x)`, and a list only if there are several.
  plain,
  /// `layer([a, b])`, even for one input.
  list,
  /// `layer(query, value, key)`, with their masks as `query_mask`, `value_mask` and `key_mask`.
  query_value_key,
};

/// What kind of layer a class is. A body declares a trait as a `static constexpr` member of the same name. Code that
/// treats some layers in a special way asks for these, and not for class names, so it serves users' layers too.
struct LayerTraits {
  /// The keywords that its call takes besides `training` and `mask`. A body declares them as a std::array.
  std::vector<Keyword> keywords = {};
  InputForm input_form = InputForm::plain;
  /// A first output without a mask gets that of the first input.
  bool passes_mask = false;
  /// It gives a mask to inputs that had none.
  bool makes_mask = false;
  /// It combines any number of inputs, so a config must name them.
  bool merges_inputs = false;
  /// In Keras's files, the tensors that follow its first input are its `initial_state`.
  bool is_recurrent = false;
  /// Its input holds whole numbers, which must not be rounded. An option `input_dim` says how many there are.
  bool reads_ids = false;
  /// In training it moves pixels at random, so a target for each pixel would have to move too.
  bool moves_pixels = false;

  // These come with base classes that are internal to lamina, and are for asking only.

  /// It is a Sequential or a Functional.
  bool is_model = false;
  /// It has a vocabulary, or the boundaries of bins.
  bool is_lookup = false;
  /// Its input holds strings in configs and files, and token numbers in the model.
  bool reads_text = false;
  /// It makes several tokens of each string.
  bool splits_text = false;
  /// `augment` can apply it to pictures and their targets.
  bool is_augmentation = false;
  /// It mixes the pictures of a batch with each other, and their targets too.
  bool mixes_rows = false;
};

/// The traits of the class that a config or a file names. An unknown class has none.
LayerTraits layer_traits(const std::string& class_name);

}  // namespace lamina
