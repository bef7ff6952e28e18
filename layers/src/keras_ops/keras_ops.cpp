#include "keras_ops/keras_ops.h"

#include <lamina/layers/detail/model_entries.h>

#include <algorithm>

#include "core/layer_state.h"
#include "keras_ops/table.h"

namespace lamina::detail {
namespace {

const KerasOps& keras_ops() {
  static const KerasOps table = [] {
    KerasOps all;
    add_math_ops(all);
    add_arranging_ops(all);
    return all;
  }();
  return table;
}

std::string family_of(const KerasOp& op) { return format_text("src.ops.{}", op.module); }

struct KerasOpBody : LayerBase {
  const KerasOp* op = nullptr;
  Config given;

  Config arguments() const override { return given; }
  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    require(op->input_count == KerasOp::any_count || inputs.size() == op->input_count, "it takes {} inputs, got {}.",
            op->input_count, inputs.size());
    Tensors outputs = op->apply({inputs, given});
    // An op that changes nothing hands back its input, but no op passes a mask on.
    for (Tensor& output : outputs) output = output.with_mask({});
    return outputs;
  }
};

template <class Value>
Value read_as(const Config& config) {
  Value value = {};
  read_value(config, value);
  return value;
}

}  // namespace

int OpCall::integer(const char* name) const { return read_as<int>(at(name)); }
Ints OpCall::integers(const char* name) const { return at(name).is_null() ? Ints() : read_as<Ints>(at(name)); }
std::vector<int> OpCall::axes(const char* name) const {
  return at(name).is_null() ? std::vector<int>() : read_as<std::vector<int>>(at(name));
}

Layer make_keras_op(const std::string& class_name, const Config& arguments) {
  const std::string name = class_name.substr(keras_op_prefix.size());
  const auto found = keras_ops().find(name);
  if (found == keras_ops().end()) {
    std::vector<std::string> known;
    for (const auto& entry : keras_ops()) known.push_back(entry.first);
    refuse("there is no op '{}'.{}", name, arguments.where().line > 0 ? suggest(name, known) : "");
  }
  const KerasOp& op = found->second;
  const auto body = std::make_shared<KerasOpBody>();
  body->op = &op;
  body->given = Config::map(op.arguments);
  Config unsupported = Config::map();
  for (const std::string& key : op.unsupported) unsupported.set(key, body->given.at(key));
  std::vector<std::string> names = body->given.keys();
  names.emplace_back("name");
  check_argument_names(arguments, names, unsupported, class_name);
  for (const std::string& key : arguments.keys()) body->given.set(key, arguments.at(key));
  state_of(*body).casts_inputs = false;
  return adopt_layer(body, family_of(op).c_str(), class_name.c_str(), arguments.at("name").as_text(), true,
                     DType::float32);
}

std::vector<ClassInfo> keras_op_classes() {
  std::vector<ClassInfo> classes;
  for (const auto& [name, op] : keras_ops()) {
    ArgumentList arguments;
    for (const auto& [key, value] : op.arguments) {
      const bool is_supported = std::ranges::find(op.unsupported, key) == op.unsupported.end();
      arguments.push_back({.name = key, .type = is_supported ? &typeid(Config) : nullptr, .default_value = value});
    }
    add_argument(arguments, "name", std::string());
    classes.push_back({.name = std::string(keras_op_prefix) + name, .arguments = std::move(arguments)});
  }
  return classes;
}

Config keras_op_config(const std::string& name, const std::vector<Config::Entry>& arguments) {
  return Config::object(family_of(keras_ops().at(name)), std::string(keras_op_prefix) + name, Config::map(arguments));
}

}  // namespace lamina::detail
