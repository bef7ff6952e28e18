#include "onnx/builder.h"

#include <lamina/graph/text.h>

#include "ir/storage.h"

namespace lamina::detail {

std::string OnnxSymbols::new_name(const std::string& wanted) {
  std::string name = wanted;
  while (!names_.try_emplace(name, 0).second) name = format_text("{}_{}", wanted, ++names_[wanted]);
  return name;
}

std::string OnnxSymbols::constant(const Tensor& values, const std::string& scope) {
  const std::string_view bytes(elements_of<char>(values), values.spec().bytes());
  const auto [entry, is_new] = by_content_[to_text(values.spec())].try_emplace(bytes);
  if (is_new) {
    entry->second = new_name(scope + "constant");
    constants_.push_back({entry->second, values});
  }
  return entry->second;
}

OnnxNames OnnxBuilder::add_several(size_t outputs, const char* type, const OnnxNames& inputs,
                                   const OnnxAttributes& attributes) {
  std::string key = type;
  for (const std::string& input : inputs) key += format_text(" {} {}", input.size(), input);
  for (const OnnxAttribute& attribute : attributes) key += attribute.bytes();
  OnnxNames& names = outputs_by_node_[key];
  if (!names.empty()) return names;
  while (names.size() < outputs) names.push_back(symbols.new_name(scope + type));
  graph.nodes.push_back({type, names.at(0), inputs, names, attributes});
  return names;
}

void OnnxBuilder::add_output(const std::string& value, OnnxPort port) {
  graph.nodes.push_back({"Identity", port.name, {value}, {port.name}, {}});
  graph.outputs.push_back(std::move(port));
}

}  // namespace lamina::detail
