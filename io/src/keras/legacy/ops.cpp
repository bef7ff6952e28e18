// TensorFlow's functions between the layers of a Keras 2 model, as Keras 3's ops.

#include <cmath>

#include "keras/legacy/legacy.h"

namespace lamina::io {
namespace {

using NamePairs = std::initializer_list<std::pair<std::string_view, const char*>>;

/// Empty if Keras has no op that does the same.
std::string op_name(std::string_view function) {
  const NamePairs renamed = {{"add_v2", "Add"},
                             {"clip_by_value", "Clip"},
                             {"concat", "Concatenate"},
                             {"div", "Divide"},
                             {"eq", "Equal"},
                             {"floordiv", "FloorDivide"},
                             {"floormod", "Mod"},
                             {"gather", "Take"},
                             {"getitem", "GetItem"},
                             {"identity", "Copy"},
                             {"l2_normalize", "Normalize"},
                             {"ne", "NotEqual"},
                             {"pow", "Power"},
                             {"reduce_all", "All"},
                             {"reduce_any", "Any"},
                             {"reduce_logsumexp", "Logsumexp"},
                             {"reduce_max", "Max"},
                             {"reduce_mean", "Mean"},
                             {"reduce_min", "Min"},
                             {"reduce_std", "Std"},
                             {"reduce_sum", "Sum"},
                             {"reduce_variance", "Var"},
                             {"reverse", "Flip"},
                             {"swish", "Silu"},
                             {"truediv", "Divide"}};
  for (const auto& [from, to] : renamed) {
    if (function == from) return to;
  }
  const bool is_kept = is_one_of(
      function,
      {"abs",     "add",           "argmax",        "argmin",        "cast",        "ceil",       "convert_to_tensor",
       "cos",     "divide",        "divide_no_nan", "elu",           "equal",       "exp",        "expand_dims",
       "floor",   "gelu",          "greater",       "greater_equal", "leaky_relu",  "less",       "less_equal",
       "log",     "log1p",         "log_softmax",   "logical_and",   "logical_not", "logical_or", "matmul",
       "maximum", "minimum",       "multiply",      "negative",      "not_equal",   "one_hot",    "ones_like",
       "pad",     "reciprocal",    "relu",          "relu6",         "repeat",      "reshape",    "roll",
       "round",   "rsqrt",         "selu",          "sigmoid",       "sign",        "silu",       "sin",
       "softmax", "softplus",      "softsign",      "split",         "sqrt",        "square",     "squeeze",
       "stack",   "stop_gradient", "subtract",      "tanh",          "tile",        "transpose",  "unstack",
       "where",   "zeros_like"});
  return is_kept ? camel_case(function) : "";
}

/// TensorFlow's `slice_spec`, as Keras 3 writes a key.
Config key_of(const Config& spec) {
  Config key = Config::list();
  for (const Config& item : spec.one_or_more()) {
    if (!item.is_map() || is_envelope(item)) {
      key.push_back(item);
    } else {
      const bool is_ellipsis = optional_at(item, "class_name") == "__ellipsis__";
      key.push_back(Config::map({{"class_name", is_ellipsis ? "__ellipsis__" : "__slice__"}, {"config", item}}));
    }
  }
  return key;
}

/// Keras cuts at positions, TensorFlow by lengths. Only the last length may be open.
Config cuts_of(const Config& lengths) {
  Config cuts = Config::list();
  int64_t position = 0;
  for (size_t i = 0; i + 1 < lengths.items().size(); ++i) {
    require(lengths.items()[i].as_integer() >= 0, "a split's open length must be its last, got {}.", lengths);
    cuts.push_back(position += lengths.items()[i].as_integer());
  }
  return cuts;
}

/// Without those that are at TensorFlow's defaults, and under Keras's names.
Config renamed_keywords(const Config& given) {
  const NamePairs renamed = {{"clip_value_max", "x_max"}, {"clip_value_min", "x_min"},
                             {"depth", "num_classes"},    {"keep_dims", "keepdims"},
                             {"multiples", "repeats"},    {"num_or_size_splits", "indices_or_sections"},
                             {"paddings", "pad_width"},   {"perm", "axes"},
                             {"shape", "newshape"}};
  Config keywords = Config::map();
  for (std::string key : given.keys()) {
    const Config& value = given.at(key);
    const bool is_off = value == Config(false) && key != "keepdims" && key != "approximate";
    if (value.is_null() || is_off || is_one_of(key, {"name", "output_type"}) || (key == "batch_dims" && value == 0))
      continue;
    for (const auto& [from, to] : renamed) {
      if (key == from) key = to;
    }
    keywords.set(key, value);
  }
  return keywords;
}

void set_default(Config& keywords, const char* key, const Config& value) {
  if (keywords.find(key) == nullptr) keywords.set(key, value);
}

void adjust(OpCallJson& op) {
  Config& keywords = op.keywords;
  if (is_one_of(op.name, {"Argmax", "Argmin", "Take"})) set_default(keywords, "axis", 0);
  if (op.name == "Gelu") set_default(keywords, "approximate", false);
  if (op.name == "GetItem") op.arguments.push_back(key_of(keywords.take("slice_spec")));
  if (op.name == "LeakyRelu" && keywords.find("alpha") != nullptr)
    keywords.set("negative_slope", keywords.take("alpha"));
  if (op.name == "Normalize") {
    // TensorFlow's epsilon bounds the square of the norm.
    set_default(keywords, "axis", nullptr);
    set_default(keywords, "epsilon", 1e-12);
    keywords.set("epsilon", std::sqrt(keywords.at("epsilon").as_real()));
  }
  if (op.name == "Pad" && keywords.find("mode") != nullptr)
    keywords.set("mode", lower_case(keywords.at("mode").as_text()));
  if (op.name == "Split" && optional_at(keywords, "indices_or_sections").is_list())
    keywords.set("indices_or_sections", cuts_of(keywords.at("indices_or_sections")));
}

}  // namespace

OpCallJson upgraded_op(const std::string& function, Config first_argument, Config keywords) {
  OpCallJson op = {
      op_name(std::string_view(function).substr(function.rfind('.') + 1)), {std::move(first_argument)}, {}};
  if (op.name.empty()) {
    op.name = "tf." + function;
    return op;
  }
  for (const char* operand : {"x", "y", "b", "other", "indices"}) {
    if (!optional_at(keywords, operand).is_null()) op.arguments.push_back(keywords.take(operand));
  }
  op.keywords = renamed_keywords(keywords);
  adjust(op);
  return op;
}

OpCallJson upgraded_raw_op(const Config& layer_arguments, std::vector<Config> tensors) {
  const Config& node = layer_arguments.at("node_def");
  const std::string& raw = node.at("op").as_text();
  const Config& constants = optional_at(layer_arguments, "constants");
  const size_t count = tensors.size() + constants.keys().size();
  for (size_t i = 0; i < count && i <= tensors.size(); ++i) {
    if (const Config* constant = constants.find(to_text(i))) tensors.insert(tensors.begin() + i, *constant);
  }
  OpCallJson op = {"tf.raw_ops." + raw, std::move(tensors), Config::map()};
  const NamePairs renamed = {{"AddV2", "Add"}, {"Identity", "Copy"},  {"Mul", "Multiply"}, {"Neg", "Negative"},
                             {"Pow", "Power"}, {"RealDiv", "Divide"}, {"Sub", "Subtract"}};
  for (const auto& [from, to] : renamed) {
    if (raw == from) op.name = to;
  }
  if (is_one_of(raw, {"Abs", "Add", "Exp", "Log", "Maximum", "Minimum", "Relu", "Relu6", "Rsqrt", "Sigmoid", "Softmax",
                      "Softplus", "Sqrt", "Square", "Tanh"})) {
    op.name = raw;
  }
  // These take an argument as their last input.
  const NamePairs last_inputs = {{"ConcatV2", "axis"},    {"ExpandDims", "axis"}, {"Max", "axis"},
                                 {"Mean", "axis"},        {"Min", "axis"},        {"Pad", "pad_width"},
                                 {"Reshape", "newshape"}, {"Sum", "axis"},        {"Transpose", "axes"}};
  for (const auto& [name, key] : last_inputs) {
    if (raw != name || op.arguments.size() < 2) continue;
    op.name = raw == "ConcatV2" ? "Concatenate" : raw;
    op.keywords.set(key, op.arguments.back());
    op.arguments.pop_back();
    if (optional_at(optional_at(optional_at(node, "attr"), "keep_dims"), "b") == Config(true))
      op.keywords.set("keepdims", true);
  }
  return op;
}

std::string camel_case(std::string_view name) {
  std::string result;
  bool starts_word = true;
  for (const char c : name) {
    if (c != '_') result += starts_word && c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    starts_word = c == '_';
  }
  return result;
}

}  // namespace lamina::io
