#pragma once

#include <unordered_map>

#include "onnx/messages.h"

namespace lamina::detail {

/// What all graphs of one file share: the names that are taken, and the constants.
class OnnxSymbols {
 public:
  /// `wanted`, with a number if it is taken.
  std::string new_name(const std::string& wanted);
  /// Tensors of equal content are one constant, whose name begins with the first one's `scope`.
  std::string constant(const Tensor& values, const std::string& scope);
  const std::vector<OnnxConstant>& constants() const { return constants_; }

 private:
  /// For each name, the last number that was put behind it.
  std::unordered_map<std::string, int> names_;
  std::vector<OnnxConstant> constants_;
  /// The constants' names, by their specs and their bytes.
  std::map<std::string, std::unordered_map<std::string_view, std::string>> by_content_;
};

/// Appends nodes to a graph, and gives the names of their outputs. A node that the graph has already is not added.
class OnnxBuilder {
 public:
  OnnxBuilder(OnnxSymbols& symbols, std::string name) : symbols(symbols), graph{std::move(name)} {}

  std::string add(const char* type, const OnnxNames& inputs, const OnnxAttributes& attributes = {}) {
    return add_several(1, type, inputs, attributes)[0];
  }
  OnnxNames add_several(size_t outputs, const char* type, const OnnxNames& inputs, const OnnxAttributes& attributes);
  std::string cast(const std::string& value, DType dtype) { return add("Cast", {value}, {{"to", onnx_type(dtype)}}); }

  std::string constant(const Tensor& values) { return symbols.constant(values, scope); }
  std::string scalar(double value, DType dtype) { return constant(tensor(value, dtype)); }
  std::string integers(const Ints& values) { return constant(tensor(values, {values.size()})); }

  /// Gives `value` the port's name, since each output of a graph must come from a node of its own.
  void add_output(const std::string& value, OnnxPort port);

  OnnxSymbols& symbols;
  OnnxGraph graph;
  /// What new names begin with, such as "model/dense/".
  std::string scope;

 private:
  std::unordered_map<std::string, OnnxNames> outputs_by_node_;
};

}  // namespace lamina::detail
