#pragma once

// Many functions of `ops::` are composed of several ops. Between the layers of a model each is still one node, which a
// file holds as the one op of Keras that does the same.

#include <lamina/graph/op.h>

namespace lamina::prim {

/// Only a symbolic graph holds it. A model that runs the node calls `apply`.
class KerasCall final : public Op {
 public:
  using Apply = std::function<TensorList(const Tensors&)>;

  KerasCall(const char* function, const char* keras_class, Config arguments, Apply apply)
      : function(function), keras_class(keras_class), arguments(std::move(arguments)), apply(std::move(apply)) {}
  std::string_view name() const override { return function; }
  Effect effect() const override { return Effect::pure; }
  Specs infer(const Specs& inputs) const override;

  const char* function;
  /// Null if Keras has no op that does the same.
  const char* keras_class;
  Config arguments;
  Apply apply;
};

/// Gives `apply(inputs)`, without masks. On tensors that come from an Input it adds a KerasCall, which keeps `apply`.
TensorList keras_call(const char* function, const char* keras_class, const std::vector<Config::Entry>& arguments,
                      const Tensors& inputs, KerasCall::Apply apply);

}  // namespace lamina::prim
