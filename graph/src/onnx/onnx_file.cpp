#include "onnx/onnx_file.h"

#include <algorithm>

#include "compiler/functionalize.h"
#include "functions/serving/fold_weights.h"
#include "ir/storage.h"
#include "ir/trace.h"
#include "ir/weight_path.h"
#include "onnx/translator.h"

namespace lamina::detail {
namespace {

/// Names the open lengths of inputs and outputs. A length that an earlier port has keeps its name.
class AxisNames {
 public:
  OnnxPort port(const std::string& name, const Spec& spec, bool is_input) {
    OnnxPort port = {name, spec, std::vector<std::string>(spec.rank())};
    for (int axis = 0; axis < spec.rank(); ++axis) {
      if (spec.shape[axis].known()) continue;
      std::string own = format_text("{}_axis_{}", name, axis);
      if (axis == 0 && is_input) own = "batch";
      if (axis == 1 && spec.rank() <= 3) own = name + "_length";
      port.axis_names[axis] = names_.try_emplace(spec.shape[axis].code(), own).first->second;
    }
    return port;
  }

 private:
  std::map<int64_t, std::string> names_;
};

std::string numbers_of_strings(OnnxBuilder& out, const std::string& input, const StringNumbers& table) {
  const OnnxAttributes attributes = {
      {"keys_strings", table.strings}, {"values_int64s", table.numbers}, {"default_int64", table.other}};
  return out.cast(out.add("LabelEncoder", {input}, attributes), DType::int32);
}

bool is_all_zeros(const Tensor& x) {
  return std::all_of(bytes_of(x), bytes_of(x) + x.spec().bytes(), [](std::byte byte) { return byte == std::byte{0}; });
}

}  // namespace

void write_onnx_file(const Graph& graph, const OnnxInterface& interface,
                     const std::function<void(std::string_view)>& write) {
  const EagerScope now;
  const Program program = functionalize(graph);
  Tensors values(program.argument_count()), first_state;
  values.insert(values.end(), program.variables.begin(), program.variables.end());
  for (const size_t position : program.written)
    first_state.push_back(std::exchange(values[program.argument_count() + position], {}));
  const Graph folded = fold_weights(program.graph, values);

  // The ports come first, so that no value inside takes one of their names.
  OnnxSymbols symbols;
  OnnxNames inputs, outputs;
  for (const OnnxInput& input : interface.inputs) inputs.push_back(symbols.new_name(input.name));
  for (const std::string& output : interface.outputs) outputs.push_back(symbols.new_name(output));
  for (const size_t position : program.written) {
    const Variable& state = program.variables[position];
    inputs.push_back(symbols.new_name(weight_path(state).empty() ? "state" : weight_path(state)));
    outputs.push_back(symbols.new_name("next/" + inputs.back()));
  }

  OnnxTranslator out(symbols, interface.name);
  AxisNames axes;
  std::vector<OnnxConstant> constants;
  for (size_t i = 0; i < inputs.size(); ++i) {
    OnnxPort& port = out.graph.inputs.emplace_back(axes.port(inputs[i], folded.inputs[i].spec(), true));
    std::string value = port.name;
    if (i < interface.inputs.size()) {
      const OnnxInput& input = interface.inputs[i];
      port.description = input.description;
      port.holds_strings = input.strings.has_value();
      if (input.strings) value = numbers_of_strings(out, value, *input.strings);
    } else if (const Tensor& first = first_state[i - interface.inputs.size()]; is_all_zeros(first)) {
      port.description = "State, which starts as zeros.";
    } else {
      port.description = "State, which starts as this input's default.";
      constants.push_back({port.name, first});
    }
    out.set(folded.inputs[i], value);
  }
  out.translate(folded);
  for (size_t i = 0; i < outputs.size(); ++i)
    out.add_output(out.name_of(folded.outputs[i]), axes.port(outputs[i], folded.outputs[i].spec(), false));
  constants.insert(constants.end(), symbols.constants().begin(), symbols.constants().end());
  write_onnx_model(out.graph, constants, interface.metadata, write);
}

}  // namespace lamina::detail
