// A function as a Config: a table of variables, and a table of functions in which each comes after those that it uses.
// A function's values are numbered in the order of their making. docs/internals/formats.md gives the format.

#include "functions/bodies/call.h"
#include "functions/bodies/custom_gradient.h"
#include "functions/control/cond.h"
#include "functions/control/loop.h"
#include "functions/control/sparse_step.h"
#include "functions/control/while_gradient.h"
#include "functions/stored_values.h"
#include "ir/replay.h"

namespace lamina {
namespace detail {
namespace {

constexpr auto format_name = "lamina function";
constexpr int format_version = 1;

template <class Items, class Write>
Config list_of(const Items& items, const Write& write) {
  Config list = Config::list();
  for (const auto& item : items) list.push_back(write(item));
  return list;
}

Config write_specs(const Tensors& values) { return list_of(specs_of(values), write_spec); }

class Writer {
 public:
  explicit Writer(bool with_variables) : with_variables_(with_variables) {}
  Config finish(const BodyPtr& body) && {
    index_of(body);
    return Config::map({{"format", format_name},
                        {"version", format_version},
                        {"variables", std::move(variables_)},
                        {"functions", std::move(functions_)}});
  }

 private:
  size_t index_of(const Variable& variable) {
    const auto [entry, is_new] = variable_indices_.try_emplace(variable.identity(), variable_indices_.size());
    if (is_new) variables_.push_back(write_variable(variable));
    return entry->second;
  }

  size_t index_of(const BodyPtr& body) {
    if (const auto found = body_indices_.find(body); found != body_indices_.end()) return found->second;
    Config written = write_body(*body);
    functions_.push_back(std::move(written));
    return body_indices_[body] = functions_.items().size() - 1;
  }

  Config write_op(const Op& op) {
    const std::string name(op.name());
    if (const BodyOp* runs_bodies = as_body_op(op)) {
      return Config::map(
          {{"op", Config::map({{name, runs_bodies->settings()}})},
           {"functions", list_of(runs_bodies->bodies, [&](const BodyPtr& body) { return index_of(body); })}});
    }
    const Config description = Config::map({{name, op.attributes()}});
    require(op_registry().contains(name) && op_registry().make(description)->same_as(op),
            "the op '{}' cannot be stored. An op must be in op_registry, with all its members as options; queues and "
            "iterators are not.",
            name);
    return Config::map({{"op", description}});
  }

  Config write_graph(const Graph& graph) {
    std::unordered_map<const TensorState*, size_t> numbers;
    const auto number = [&](const Tensors& values) {
      for (const Tensor& value : values) numbers.emplace(value.identity(), numbers.size());
      return write_specs(values);
    };
    const auto refer = [&](const Tensor& value) {
      return value.concrete() ? write_tensor(value) : Config(numbers.at(value.identity()));
    };
    Config config = Config::map({{"inputs", number(graph.inputs)}});
    config.set("nodes", list_of(graph.nodes, [&](const Node& node) {
                 Config written = write_op(*node.op);
                 written.set("inputs", list_of(node.inputs, refer));
                 written.set("outputs", number(node.outputs));
                 written.set("origin", write_origin(node.origin));
                 return written;
               }));
    config.set("outputs", list_of(graph.outputs, refer));
    return config;
  }

  Config write_attribute(const ConcreteFunction::Attribute& attribute) {
    const auto write = [&]<class Value>(const Value& value) {
      if constexpr (std::same_as<Value, ConcreteFunction>) {
        return Config::map({{"function", index_of(value.body())}});
      } else if constexpr (std::same_as<Value, double>) {
        return Config::map({{"float", value}});
      } else {
        return Config(value);
      }
    };
    return std::visit(write, attribute);
  }

  Config write_body(const Body& body) {
    std::unique_lock lock(body.mutex);
    const Body::Attributes present = body.attributes;
    lock.unlock();
    Config attributes = Config::map();
    for (const auto& [name, attribute] : present) attributes.set(name, write_attribute(attribute));
    // A callee's symbolic captures are inputs of the op that runs it.
    const bool is_closed =
        with_variables_ && std::all_of(body.captures.begin(), body.captures.end(), std::mem_fn(&Tensor::concrete));
    const Program none;
    const Program& state = with_variables_ ? body.program : none;
    return Config::map({{"name", body.stem},
                        {"input_names", write_value(body.input_names)},
                        {"output_names", write_value(body.output_names)},
                        {"stateful_ops", write_value(body.stateful_ops)},
                        {"attributes", attributes},
                        {"captures", list_of(is_closed ? body.captures : Tensors(), write_tensor)},
                        {"variables", list_of(state.variables, [&](const Variable& each) { return index_of(each); })},
                        {"written", write_value(state.written)},
                        {"graph", write_graph(body.graph())}});
  }

  bool with_variables_;
  Config variables_ = Config::list(), functions_ = Config::list();
  std::map<const VariableState*, size_t> variable_indices_;
  std::map<BodyPtr, size_t> body_indices_;
};

template <class Item>
const Item& entry_of(const std::vector<Item>& table, const Config& index, const char* noun) {
  const auto position = static_cast<size_t>(index.as_integer());
  require(position < table.size(), "there is no {} {}.", noun, index);
  return table[position];
}

template <class Self>
OpPtr read_body_op(Bodies bodies, const Config& description, size_t body_count) {
  const std::string& name = description.class_name();
  require(bodies.size() == body_count, "{} needs {} functions, got {}.", name, body_count, bodies.size());
  return std::make_shared<Self>(std::move(bodies), read_options<typename Self::Options>(description.arguments(), name));
}

class Reader {
 public:
  BodyPtr read(const Config& config) && {
    const Config* format = config.is_map() ? config.find("format") : nullptr;
    require(format != nullptr && *format == format_name, "this is no stored function.");
    require(config.at("version") == format_version,
            "the function is stored in version {} of the format, and this "
            "lamina reads version {}.",
            config.at("version"), format_version);
    for (const Config& variable : config.at("variables").items()) variables_.push_back(read_variable(variable));
    for (const Config& body : config.at("functions").items()) bodies_.push_back(read_body(body));
    require(!bodies_.empty(), "its list of functions is empty.");
    return bodies_.back();
  }

 private:
  OpPtr read_op(const Config& node) const {
    const Config& description = node.at("op");
    if (node.find("functions") == nullptr) return op_registry().make(description);
    Bodies bodies;
    for (const Config& index : node.at("functions").items()) bodies.push_back(entry_of(bodies_, index, "function"));
    const std::string& name = description.class_name();
    if (name == "call" || name == "remat") return read_body_op<Call>(bodies, description, 1);
    if (name == "cond") return read_body_op<Cond>(bodies, description, 2);
    if (name == "while" || name == "scan") return read_body_op<Loop>(bodies, description, 1);
    if (name == "while_gradient") return read_body_op<WhileGradient>(bodies, description, 2);
    if (name == "custom_gradient") return read_body_op<CustomGradient>(bodies, description, 2);
    if (name == "sparse_step") return read_body_op<SparseStep>(bodies, description, 2);
    refuse("there is no op '{}' that runs functions.", name);
  }

  /// Records the ops again, which checks them, and gives the stored symbols new ones of this process.
  Graph read_graph(const Config& config) const {
    Trace trace;
    DimBindings dims;
    Tensors values;
    for (const Config& input : config.at("inputs").items()) {
      Spec spec = read_spec(input);
      for (Dim& dim : spec.shape) {
        Shape fresh{unknown};
        if (!dim.known()) name_unknown_dims(fresh);
        dims.bind({dim}, fresh);
        dim = dims.resolve(dim);
      }
      values.push_back(trace.add_input(spec));
    }
    const auto referred = [&](const Config& list) {
      Tensors found;
      for (const Config& item : list.items())
        found.push_back(item.is_map() ? read_tensor(item) : entry_of(values, item, "value"));
      return found;
    };
    for (const Config& node : config.at("nodes").items()) {
      const OriginScope origin(read_origin(node.at("origin")));
      const OpPtr op = dims.resolve(read_op(node));
      const Tensors outputs = record_op(op, referred(node.at("inputs")));
      const std::vector<Config>& stored = node.at("outputs").items();
      require(stored.size() == outputs.size(), "{} has {} outputs, not {}.", op->name(), outputs.size(), stored.size());
      for (size_t i = 0; i < outputs.size(); ++i) dims.bind(read_spec(stored[i]).shape, outputs[i].shape());
      values.insert(values.end(), outputs.begin(), outputs.end());
    }
    return trace.finish(referred(config.at("outputs")));
  }

  ConcreteFunction::Attribute read_attribute(const Config& config) const {
    if (config.kind() == Config::Kind::boolean) return config.as_bool();
    if (config.is_text()) return config.as_text();
    if (!config.is_map()) return config.as_integer();
    if (const Config* number = config.find("float")) return number->as_real();
    return ConcreteFunction(entry_of(bodies_, config.at("function"), "function"));
  }

  /// A plan trusts that the last inputs and outputs fit the captures and variables.
  static void check_ends(const Body& body) {
    const Program& program = body.program;
    Specs taken = specs_of(body.captures), given;
    for (const Variable& variable : program.variables) taken.push_back(variable.spec());
    for (const size_t position : program.written) given.push_back(program.variables[position].spec());
    const auto ends_with = [](const Specs& all, const Specs& last) {
      return all.size() >= last.size() && std::equal(last.rbegin(), last.rend(), all.rbegin());
    };
    require(ends_with(specs_of(program.graph.inputs), taken) && ends_with(specs_of(program.graph.outputs), given),
            "the function '{}' does not fit its variables.", body.stem);
  }

  BodyPtr read_body(const Config& config) const {
    Program program{read_graph(config.at("graph")), {}, {}};
    for (const Config& index : config.at("variables").items())
      program.variables.push_back(entry_of(variables_, index, "variable"));
    for (const Config& index : config.at("written").items()) {
      entry_of(program.variables, index, "variable");
      program.written.push_back(index.as_integer());
    }
    const auto body = std::make_shared<Body>(config.at("name").as_text(), Body::Kind::function, std::move(program));
    for (const Config& capture : config.at("captures").items()) body->captures.push_back(read_tensor(capture));
    check_ends(*body);
    read_value(config.at("input_names"), body->input_names);
    read_value(config.at("output_names"), body->output_names);
    read_value(config.at("stateful_ops"), body->stateful_ops);
    const Config& attributes = config.at("attributes");
    for (const std::string& name : attributes.keys())
      body->attributes.emplace(name, read_attribute(attributes.at(name)));
    return body;
  }

  Variables variables_;
  Bodies bodies_;
};

}  // namespace

Config write_without_variables(const BodyPtr& body) { return Writer(false).finish(body); }

}  // namespace detail

Config ConcreteFunction::config() const {
  require(std::all_of(body_->captures.begin(), body_->captures.end(), std::mem_fn(&Tensor::concrete)),
          "the function '{}' uses a tensor of the trace around it, so it can be stored only with its caller.", name());
  return detail::Writer(true).finish(body_);
}

ConcreteFunction ConcreteFunction::from_config(const Config& config) {
  const detail::EagerScope apart;
  try {
    return located(config.where(), [&] { return ConcreteFunction(detail::Reader().read(config)); });
  } catch (const std::out_of_range&) {
    refuse_at(config.where(), "an op of the stored function lacks an input.");
  }
}

}  // namespace lamina
