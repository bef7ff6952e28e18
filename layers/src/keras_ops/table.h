#pragma once

#include <lamina/layers/layer.h>

#include <map>

namespace lamina::detail {

/// The inputs and arguments of an op's call.
struct StoredCall {
  const Tensors& inputs;
  const Config& arguments;

  const Tensor& x(size_t index = 0) const { return inputs.at(index); }
  const Config& at(const char* name) const { return arguments.at(name); }
  int integer(const char* name) const;
  double real(const char* name) const { return at(name).as_real(); }
  /// Both are empty for null.
  Ints integers(const char* name) const;
  std::vector<int> axes(const char* name) const;
  std::optional<int> optional_axis() const {
    return at("axis").is_null() ? std::nullopt : std::optional(integer("axis"));
  }
  ops::ReduceOptions reduction() const { return {.axis = integers("axis"), .keepdims = at("keepdims").as_bool()}; }
};

struct KerasOp {
  static constexpr size_t any_count = 0;

  /// Keras's module without `keras.src.ops.`.
  const char* module;
  size_t input_count;
  /// All its arguments, with their defaults.
  std::vector<Config::Entry> arguments;
  std::function<TensorList(const StoredCall&)> apply;
  /// Arguments that work only at their defaults.
  std::vector<std::string> unsupported = {};
};
/// By Keras's class name.
using KerasOps = std::map<std::string, KerasOp>;

const KerasOps& keras_ops();

void add_math_ops(KerasOps& table);
void add_arranging_ops(KerasOps& table);

/// `{ops.Name: arguments}`, in the family of its module.
Config keras_op_config(const std::string& name, const std::vector<Config::Entry>& arguments = {});

}  // namespace lamina::detail
