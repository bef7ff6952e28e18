#pragma once

// What the composed functions share in describing themselves as Keras's ops.

#include <lamina/graph/ops.h>

#include "ops/keras_call.h"

namespace lamina::prim {

/// `keras_call` for one input and one result.
template <class Function>
Tensor unary_call(const char* function, const char* keras_class, const std::vector<Config::Entry>& arguments,
                  const Tensor& x, Function apply) {
  return keras_call(function, keras_class, arguments, {x},
                    [apply = std::move(apply)](const Tensors& inputs) { return apply(inputs[0]); });
}

/// Null for no integer, a number for one and a list for more. Many of Keras's ops take no list of one.
inline Config one_or_several(const Ints& values) {
  if (values.empty()) return {};
  return values.size() == 1 ? Config(values[0]) : write_value(values);
}

/// The axes counted from the front, or all for none. Refuses one that is named twice.
Ints axes_or_all(const Shape& shape, const Ints& axes);

}  // namespace lamina::prim
