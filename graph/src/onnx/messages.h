#pragma once

// The messages of onnx.proto, as far as the export writes them.

#include <lamina/graph/tensor.h>

#include <functional>
#include <map>
#include <string>

namespace lamina::detail {

/// The names of an ONNX node's inputs or outputs. An empty one leaves an optional input out.
using OnnxNames = std::vector<std::string>;

/// The value of TensorProto.DataType.
int64_t onnx_type(DType dtype);

struct OnnxGraph;

class OnnxAttribute {
 public:
  template <std::integral Integer>
  OnnxAttribute(const char* name, Integer value) : bytes_(of_integer(name, static_cast<int64_t>(value))) {}
  OnnxAttribute(const char* name, float value);
  OnnxAttribute(const char* name, const char* value);
  OnnxAttribute(const char* name, const Ints& values);
  OnnxAttribute(const char* name, const std::vector<std::string>& values);
  OnnxAttribute(const char* name, const OnnxGraph& graph);

  const std::string& bytes() const { return bytes_; }
  /// The values that its graph reads, among which are those of the graphs around it.
  const OnnxNames& reads() const { return reads_; }

 private:
  static std::string of_integer(const char* name, int64_t value);

  std::string bytes_;
  OnnxNames reads_;
};
using OnnxAttributes = std::vector<OnnxAttribute>;

struct OnnxNode {
  std::string type, name;
  OnnxNames inputs, outputs;
  OnnxAttributes attributes;
};

/// An input or output of a graph.
struct OnnxPort {
  std::string name;
  Spec spec;
  /// For each axis, the name of its open length. Without these, such lengths have no name.
  std::vector<std::string> axis_names = {};
  std::string description = {};
  bool holds_strings = false;
};

/// No two values in a file have one name. Nodes that no output needs are not written.
struct OnnxGraph {
  std::string name;
  std::vector<OnnxPort> inputs = {};
  std::vector<OnnxNode> nodes = {};
  std::vector<OnnxPort> outputs = {};
};

struct OnnxConstant {
  std::string name;
  Tensor values;
};

/// Writes the constants that the graph needs straight from their tensors. Refuses a model past protobuf's 2 GiB.
void write_onnx_model(const OnnxGraph& graph, const std::vector<OnnxConstant>& constants,
                      const std::map<std::string, std::string>& metadata,
                      const std::function<void(std::string_view)>& write);

}  // namespace lamina::detail
