#pragma once

// A traced graph as an ONNX file.

#include <functional>
#include <map>
#include <optional>

#include "../ir/graph.h"

namespace lamina::detail {

/// Tensors hold no strings, so the file turns an input's strings into the int32 numbers that the graph takes.
struct StringNumbers {
  std::vector<std::string> strings;
  Ints numbers;
  /// The number of any other string.
  int64_t other = -1;
};

struct OnnxInput {
  std::string name, description = {};
  std::optional<StringNumbers> strings = {};
};

/// What the file says of the graph. A name that comes twice gets a number.
struct OnnxInterface {
  std::string name;
  std::vector<OnnxInput> inputs = {};
  std::vector<std::string> outputs = {};
  std::map<std::string, std::string> metadata = {};
};

/// The variables that the graph only reads become constants. Each that it writes becomes one more input and output.
/// Whatever ONNX cannot express is refused before the first call of `write`.
void write_onnx_file(const Graph& graph, const OnnxInterface& interface,
                     const std::function<void(std::string_view)>& write);

}  // namespace lamina::detail
