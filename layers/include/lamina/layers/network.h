#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct InputOptions {
  LAMINA_OPTIONS(  //
      (Shape, shape, {}, "The shape of one sample, without the batch axis; null (C++: unknown) is any length."),
      (std::optional<int>, batch_size, {}, positive, "Fixes the rows of every batch; null allows any number."),
      (DType, dtype, {}, "The type of the input's values."),
      (std::string, name, {}, "The name by which layers and data refer to the input."))
};

/// A model's input: the first layer of a Sequential, and the Tensor from which a functional model starts.
struct Input : Layer {
  explicit Input(InputOptions options);
  operator Tensor() const;
};

struct NetworkOptions {
  LAMINA_OPTIONS(  //
      (bool, trainable, true, "Lets training change the model's weights; false freezes all its layers."),
      (std::string, name, {}, "The model's name in summaries, files and any model around it."))
};

/// A graph of layer calls, itself a layer. Calling it calls its layers again, in the order in which they were called.
class Network : public Layer {
 public:
  Network(const TensorList& inputs, const TensorList& outputs, const NetworkOptions& options = {});
  /// From `{Sequential: {…}}`, `{Functional: {…}}` or a config's `model` section.
  static Network from_config(const Config& config);

  /// Both are empty in a Sequential that has neither an Input nor a call yet.
  const Tensors& inputs() const;
  const Tensors& outputs() const;
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  /// Refuses a name that none of its layers has.
  Layer get_layer(const std::string& name) const;
  /// What the model uses of the first call of this layer, to cut it there: `Model(m.inputs(), m.output_of("pool"))`.
  TensorList output_of(const std::string& name) const;

  using Layer::set_trainable;
  /// Freezes or thaws the layers, at any depth, that have this class or a path such as "base/block5_*". Refuses a
  /// pattern that matches none.
  void set_trainable(const std::string& pattern, bool trainable) const;

 protected:
  explicit Network(const Layer& layer) : Layer(layer) {}

 private:
  friend class Sequential;

  static Network sequence(const std::vector<Layer>& layers, const NetworkOptions& options, const Location& where);
  void append(const Layer& layer, const Location& where) const;
};

}  // namespace lamina
