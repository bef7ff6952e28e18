#include "onnx/messages.h"

#include <lamina/graph/error.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "ir/storage.h"

namespace lamina::detail {
namespace {

using protozero::pbf_writer;

constexpr int64_t ir_version = 8, opset = 17, ml_opset = 2, string_type = 8;
constexpr auto ml_domain = "ai.onnx.ml";

// The numbers of the fields in onnx.proto.
namespace attribute_field {
constexpr uint32_t name = 1, real = 2, integer = 3, text = 4, graph = 6, integers = 8, texts = 9, type = 20;
}
namespace node_field {
constexpr uint32_t input = 1, output = 2, name = 3, type = 4, attribute = 5, domain = 7;
}
namespace port_field {
constexpr uint32_t name = 1, type = 2, description = 3;
constexpr uint32_t tensor_type = 1, element_type = 1, shape = 2, axis = 1, length = 1, length_name = 2;
}  // namespace port_field
namespace tensor_field {
constexpr uint32_t length = 1, type = 2, name = 8, bytes = 9;
}
namespace graph_field {
constexpr uint32_t node = 1, name = 2, constant = 5, input = 11, output = 12;
}
namespace model_field {
constexpr uint32_t ir_version = 1, producer = 2, graph = 7, opset = 8, metadata = 14;
constexpr uint32_t domain = 1, version = 2, key = 1, value = 2;
}  // namespace model_field

enum class AttributeType : uint8_t { real = 1, integer = 2, text = 3, graph = 5, integers = 7, texts = 8 };

template <class Fill>
std::string message(const Fill& fill) {
  std::string bytes;
  pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

template <class Fill>
std::string attribute_message(const char* name, AttributeType type, const Fill& fill) {
  return message([&](pbf_writer& attribute) {
    attribute.add_string(attribute_field::name, name);
    fill(attribute);
    attribute.add_enum(attribute_field::type, static_cast<int32_t>(type));
  });
}

bool is_in_ml_domain(const OnnxNode& node) { return node.type == "LabelEncoder"; }

std::string node_message(const OnnxNode& node) {
  return message([&](pbf_writer& writer) {
    for (const std::string& input : node.inputs) writer.add_string(node_field::input, input);
    for (const std::string& output : node.outputs) writer.add_string(node_field::output, output);
    writer.add_string(node_field::name, node.name);
    writer.add_string(node_field::type, node.type);
    for (const OnnxAttribute& attribute : node.attributes) writer.add_message(node_field::attribute, attribute.bytes());
    if (is_in_ml_domain(node)) writer.add_string(node_field::domain, ml_domain);
  });
}

// A nested pbf_writer would drop an empty message, which here says that a shape has no axes or a length is open.
std::string port_message(const OnnxPort& port) {
  const std::string shape = message([&](pbf_writer& axes) {
    for (int axis = 0; axis < port.spec.rank(); ++axis) {
      axes.add_message(port_field::axis, message([&](pbf_writer& writer) {
                         if (const Dim length = port.spec.shape[axis]; length.known()) {
                           writer.add_int64(port_field::length, length);
                         } else if (!port.axis_names.empty()) {
                           writer.add_string(port_field::length_name, port.axis_names[axis]);
                         }
                       }));
    }
  });
  const std::string tensor_type = message([&](pbf_writer& writer) {
    writer.add_int64(port_field::element_type, port.holds_strings ? string_type : onnx_type(port.spec.dtype));
    writer.add_message(port_field::shape, shape);
  });
  return message([&](pbf_writer& writer) {
    writer.add_string(port_field::name, port.name);
    pbf_writer(writer, port_field::type).add_message(port_field::tensor_type, tensor_type);
    if (!port.description.empty()) writer.add_string(port_field::description, port.description);
  });
}

/// A graph without its constants.
struct GraphMessage {
  std::string bytes;
  std::unordered_set<std::string> reads;

  explicit GraphMessage(const OnnxGraph& graph) {
    for (const OnnxPort& output : graph.outputs) reads.insert(output.name);
    std::vector<const OnnxNode*> needed;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      if (std::ranges::none_of(node->outputs, [&](const std::string& name) { return reads.contains(name); })) continue;
      needed.push_back(&*node);
      reads.insert(node->inputs.begin(), node->inputs.end());
      for (const OnnxAttribute& attribute : node->attributes)
        reads.insert(attribute.reads().begin(), attribute.reads().end());
    }
    std::ranges::reverse(needed);

    pbf_writer writer(bytes);
    for (const OnnxNode* node : needed) writer.add_message(graph_field::node, node_message(*node));
    writer.add_string(graph_field::name, graph.name);
    for (const OnnxPort& input : graph.inputs) writer.add_message(graph_field::input, port_message(input));
    for (const OnnxPort& output : graph.outputs) writer.add_message(graph_field::output, port_message(output));
  }
};

/// What stands before a field's content of this size. With it, large content needs no copy in a buffer.
std::string field_start(uint32_t field, uint64_t size) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes,
                                  field << 3U | static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&bytes, size);
  return bytes;
}

/// All of a graph's field for this constant, up to its values.
std::string constant_start(const OnnxConstant& constant) {
  const Spec& spec = constant.values.spec();
  std::string start = message([&](pbf_writer& writer) {
    for (const int64_t length : spec.shape) writer.add_int64(tensor_field::length, length);
    writer.add_int64(tensor_field::type, onnx_type(spec.dtype));
    writer.add_string(tensor_field::name, constant.name);
  });
  start += field_start(tensor_field::bytes, spec.bytes());
  return field_start(graph_field::constant, start.size() + spec.bytes()) + start;
}

std::string model_start(const OnnxGraph& graph, const std::map<std::string, std::string>& metadata) {
  return message([&](pbf_writer& model) {
    model.add_int64(model_field::ir_version, ir_version);
    model.add_string(model_field::producer, "lamina");
    const auto import = [&](const char* domain, int64_t version) {
      pbf_writer entry(model, model_field::opset);
      entry.add_string(model_field::domain, domain);
      entry.add_int64(model_field::version, version);
    };
    import("", opset);
    if (std::ranges::any_of(graph.nodes, is_in_ml_domain)) import(ml_domain, ml_opset);
    for (const auto& [key, value] : metadata) {
      pbf_writer entry(model, model_field::metadata);
      entry.add_string(model_field::key, key);
      entry.add_string(model_field::value, value);
    }
  });
}

}  // namespace

int64_t onnx_type(DType dtype) {
  switch (dtype) {
    case DType::float32: return 1;
    case DType::uint8: return 2;
    case DType::int8: return 3;
    case DType::int32: return 6;
    case DType::int64: return 7;
    case DType::boolean: return 9;
    case DType::float16: return 10;
    case DType::float64: return 11;
    case DType::bfloat16: return 16;
  }
  refuse("ONNX has no type {}.", dtype);
}

std::string OnnxAttribute::of_integer(const char* name, int64_t value) {
  return attribute_message(name, AttributeType::integer,
                           [&](pbf_writer& writer) { writer.add_int64(attribute_field::integer, value); });
}

OnnxAttribute::OnnxAttribute(const char* name, float value)
    : bytes_(attribute_message(name, AttributeType::real,
                               [&](pbf_writer& writer) { writer.add_float(attribute_field::real, value); })) {}

OnnxAttribute::OnnxAttribute(const char* name, const char* value)
    : bytes_(attribute_message(name, AttributeType::text,
                               [&](pbf_writer& writer) { writer.add_string(attribute_field::text, value); })) {}

OnnxAttribute::OnnxAttribute(const char* name, const Ints& values)
    : bytes_(attribute_message(name, AttributeType::integers, [&](pbf_writer& writer) {
        for (const int64_t value : values) writer.add_int64(attribute_field::integers, value);
      })) {}

OnnxAttribute::OnnxAttribute(const char* name, const std::vector<std::string>& values)
    : bytes_(attribute_message(name, AttributeType::texts, [&](pbf_writer& writer) {
        for (const std::string& value : values) writer.add_string(attribute_field::texts, value);
      })) {}

OnnxAttribute::OnnxAttribute(const char* name, const OnnxGraph& graph) {
  const GraphMessage body(graph);
  bytes_ = attribute_message(name, AttributeType::graph,
                             [&](pbf_writer& writer) { writer.add_message(attribute_field::graph, body.bytes); });
  reads_.assign(body.reads.begin(), body.reads.end());
}

void write_onnx_model(const OnnxGraph& graph, const std::vector<OnnxConstant>& constants,
                      const std::map<std::string, std::string>& metadata,
                      const std::function<void(std::string_view)>& write) {
  const GraphMessage body(graph);
  uint64_t graph_size = body.bytes.size();
  for (const OnnxConstant& constant : constants) {
    if (body.reads.contains(constant.name))
      graph_size += constant_start(constant).size() + constant.values.spec().bytes();
  }
  const std::string start = model_start(graph, metadata) + field_start(model_field::graph, graph_size);
  const uint64_t size = start.size() + graph_size;
  require(size < INT32_MAX,
          "an ONNX file holds less than 2048 MiB, and this model needs {} MiB. With --quantize it may fit.",
          size >> 20);

  write(start);
  write(body.bytes);
  for (const OnnxConstant& constant : constants) {
    if (!body.reads.contains(constant.name)) continue;
    write(constant_start(constant));
    write({elements_of<char>(constant.values), constant.values.spec().bytes()});
  }
}

}  // namespace lamina::detail
