#include "keras_ops/keras_ops.h"

#include <algorithm>

#include "core/layer_state.h"
#include "core/model_entries.h"
#include "keras_ops/table.h"

namespace lamina::detail {
namespace {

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

/// What `lamina help` says of an op's argument. Most mean the same in every op; `Op.argument` is for those that differ.
std::string op_argument_description(const std::string& op, const std::string& argument) {
  static const std::map<std::string, const char*> descriptions = {
      {"alpha", "Scales the negative side, whose outputs approach -alpha."},
      {"approximate", "Uses the tanh approximation instead of the exact normal CDF."},
      {"axes", "The new order of the axes; null reverses them."},
      {"axis", "The axis to work along, where 0 is the batch axis and -1 the last."},
      {"axis1", "One of the two axes to swap."},
      {"axis2", "The other of the two axes to swap."},
      {"b", "The larger it is, the smoother the bend at 0."},
      {"constant_values", "The value to pad with when mode is constant; null is 0."},
      {"decimals", "The number of decimal places to keep."},
      {"default_value", "The result for inputs that are not above the threshold."},
      {"destination", "The place that the axis moves to."},
      {"dtype", "The type of the result."},
      {"epsilon", "The least norm to divide by; null is 1e-7."},
      {"indices_or_sections", "The number of equal parts, or a list of the places to cut at."},
      {"is_causal", "Keeps each query from seeing later keys."},
      {"k", "The last diagonal that is kept, counted upwards from the main one."},
      {"keepdims", "Keeps the reduced axes, with length 1."},
      {"key", "For each axis an index or a {start, stop, step}; null adds an axis, and ... skips the rest."},
      {"mode", "How the padding is filled: constant, reflect or symmetric."},
      {"negative_slope", "The factor by which negative inputs are multiplied."},
      {"newshape", "The new shape, with the batch axis; one length may be -1 to infer it."},
      {"num", "The number of slices to give; null gives all along the axis."},
      {"num_classes", "The length of each one-hot vector."},
      {"ord", "The order p of the norm; null is the Euclidean norm."},
      {"order", "The order p of the norm that the input is divided by."},
      {"pad_width", "The lengths to add before and after: one pair for all axes, or one for each."},
      {"ragged", "Changes nothing, since all tensors are dense."},
      {"repeats", "How many times each value is repeated."},
      {"scale", "The factor of the scores; null is 1 / sqrt(depth)."},
      {"shape", "The shape to broadcast to, with the batch axis."},
      {"shift", "How far the values move along each axis; those that leave one end enter the other."},
      {"sorted", "Changes nothing, since the values always come in order."},
      {"source", "The axis to move."},
      {"sparse", "Changes nothing, since all tensors are dense."},
      {"subscripts", "The einsum of the two inputs, such as ab,bc->ac."},
      {"threshold", "Inputs that lie this near to 0 become 0."},
      {"x_max", "The upper limit; null sets none."},
      {"x_min", "The lower limit; null sets none."},
      {"ExpandDims.axis", "The place of the new axis of length 1."},
      {"OneHot.axis", "The place of the new axis of classes."},
      {"Scatter.shape", "The shape of the result, with its first axis."},
      {"Squeeze.axis", "The axes of length 1 to remove."},
      {"Stack.axis", "The place of the new axis that the inputs are stacked along."},
      {"Threshold.threshold", "Inputs above it pass unchanged."},
      {"Tile.repeats", "How many copies of the whole input are made along each axis."},
      {"TopK.k", "The number of the largest values to give."},
  };
  for (const std::string& key : {format_text("{}.{}", op, argument), argument}) {
    if (const auto found = descriptions.find(key); found != descriptions.end()) return found->second;
  }
  return {};
}

}  // namespace

const KerasOps& keras_ops() {
  static const KerasOps table = [] {
    KerasOps all;
    add_math_ops(all);
    add_arranging_ops(all);
    return all;
  }();
  return table;
}

int StoredCall::integer(const char* name) const { return read_as<int>(at(name)); }
Ints StoredCall::integers(const char* name) const { return at(name).is_null() ? Ints() : read_as<Ints>(at(name)); }
std::vector<int> StoredCall::axes(const char* name) const {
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
      arguments.push_back({.name = key,
                           .description = is_supported ? op_argument_description(name, key) : "",
                           .type = is_supported ? &typeid(Config) : nullptr,
                           .default_value = value});
    }
    arguments.push_back({.name = "name",
                         .description = "The name by which later entries refer to the op's result.",
                         .type = &typeid(std::string),
                         .default_value = ""});
    classes.push_back({.name = std::string(keras_op_prefix) + name, .arguments = std::move(arguments)});
  }
  return classes;
}

Config keras_op_config(const std::string& name, const std::vector<Config::Entry>& arguments) {
  return Config::object(family_of(keras_ops().at(name)), std::string(keras_op_prefix) + name, Config::map(arguments));
}

}  // namespace lamina::detail
