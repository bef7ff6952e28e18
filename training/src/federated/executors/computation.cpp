#include "federated/executors/nodes.h"
#include "federated/executors/stored_graph.h"

namespace lamina::federated {
namespace {

using Unbound = std::map<std::string, std::vector<Type>>;

void add_uses(Unbound& unbound, const Computation& part) {
  for (const auto& [name, types] : part.node().unbound) {
    std::vector<Type>& known = unbound[name];
    for (const Type& type : types) {
      if (std::find(known.begin(), known.end(), type) == known.end()) known.push_back(type);
    }
  }
}

void bind_uses(Unbound& unbound, const std::string& name, const Type& type) {
  for (const Type& used : unbound[name])
    require(used.accepts(type), "the reference '{}' has the type {}, but is bound to {}.", name, used, type);
  unbound.erase(name);
}

std::string checked_name(std::string name, const char* owner) {
  require(!name.empty(), "{} needs a name.", owner);
  return name;
}

std::vector<Computation::Local> locals_of(const std::vector<std::string>& names,
                                          const std::vector<Computation>& parts) {
  std::vector<Computation::Local> locals;
  locals.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) locals.emplace_back(names[i], parts[i]);
  return locals;
}

Computation with_parts(const Computation& whole, const std::vector<Computation>& parts) {
  switch (whole.kind()) {
    case Computation::Kind::lambda:
      return Computation::lambda(Computation::reference(whole.name(), whole.type().parameter()), parts[0]);
    case Computation::Kind::block: return Computation::block(locals_of(whole.node().local_names, parts), parts.back());
    case Computation::Kind::call: return parts[0](parts[1]);
    case Computation::Kind::structure: return Computation::structure(parts, whole.type().names());
    case Computation::Kind::selection: return parts[0][whole.node().index];
    default: return whole;
  }
}

}  // namespace

Computation::Computation(Node node) {
  node.has_state = node.kind == Computation::Kind::host || (node.graph != nullptr && node.graph->has_state());
  node.has_placed = node.type.node().has_placed;
  if (node.kind == Computation::Kind::reference) node.unbound[node.name] = {node.type};
  // From the back, since a block's local binds only what comes after it.
  for (size_t i = node.parts.size(); i-- > 0;) {
    const Computation& part = node.parts[i];
    if (i < node.local_names.size()) bind_uses(node.unbound, node.local_names[i], part.type());
    add_uses(node.unbound, part);
    node.has_state |= part.node_->has_state;
    node.has_placed |= part.node_->has_placed;
    node.levels = std::max(node.levels, level_above(part.node_->levels));
  }
  if (node.kind == Computation::Kind::lambda) bind_uses(node.unbound, node.name, node.type.parameter());
  node_ = std::make_shared<const Node>(std::move(node));
}

Computation Computation::host(std::string name, Type type) {
  require(type.kind() == Type::Kind::function && type.parameter().is_data() && type.result().is_data(),
          "the host function '{}' must be a function of tensors, structs and sequences, not {}.", name, type);
  return Computation({.kind = Computation::Kind::host,
                      .type = std::move(type),
                      .name = checked_name(std::move(name), "a host function")});
}

Computation Computation::constant(const Value& value, Type type) {
  Value checked = fitted(value, type);
  // Computations within it become parts, where a rewrite finds them.
  if (checked.kind() == Value::Kind::computation) return checked.computation();
  if (checked.kind() == Value::Kind::structure && !checked.node().is_data) {
    std::vector<Computation> items;
    for (size_t i = 0; i < type.items().size(); ++i) items.push_back(constant(checked[i], type.items()[i]));
    return structure(std::move(items), type.names());
  }
  return Computation({.kind = Computation::Kind::constant, .type = std::move(type), .constant = std::move(checked)});
}

Computation Computation::reference(std::string name, Type type) {
  return Computation({.kind = Computation::Kind::reference,
                      .type = std::move(type),
                      .name = checked_name(std::move(name), "a reference")});
}

Computation Computation::lambda(const Computation& parameter, Computation body) {
  require(parameter.kind() == Computation::Kind::reference, "a lambda's parameter must be a reference, got {}.",
          parameter);
  return Computation(
      {Computation::Kind::lambda, Type::function(parameter.type(), body.type()), {std::move(body)}, parameter.name()});
}

Computation Computation::block(const std::vector<Local>& locals, Computation result) {
  Node node{Computation::Kind::block, result.type()};
  for (const auto& [name, local] : locals) {
    node.local_names.push_back(checked_name(name, "a block's local"));
    node.parts.push_back(local);
  }
  node.parts.push_back(std::move(result));
  return Computation(std::move(node));
}

Computation Computation::structure(std::vector<Computation> items, std::vector<std::string> names) {
  return Computation({Computation::Kind::structure,
                      Type::structure(each_of(items, &Computation::type), std::move(names)), std::move(items)});
}

Computation Computation::operator()(Computation argument) const {
  return Computation({Computation::Kind::call, type_of_call(type(), argument.type()), {*this, std::move(argument)}});
}

Computation Computation::operator[](size_t index) const {
  return Computation({.kind = Computation::Kind::selection,
                      .type = type_of_selection(type(), index),
                      .parts = {*this},
                      .index = index});
}

Computation Computation::operator[](std::string_view name) const { return (*this)[type().index_of(name)]; }

Computation::Kind Computation::kind() const { return node_->kind; }
const Type& Computation::type() const { return node_->type; }
const std::string& Computation::name() const { return node_->name; }
const std::vector<Computation>& Computation::parts() const { return node_->parts; }

Computation Computation::rewritten(const std::function<Computation(const Computation&)>& rule) const {
  return rule(with_parts(*this, each_of(parts(), [&](const Computation& part) { return part.rewritten(rule); })));
}

std::string to_text(const Computation& computation) {
  const std::vector<Computation>& parts = computation.parts();
  switch (computation.kind()) {
    case Computation::Kind::graph: return "graph";
    case Computation::Kind::constant: return to_text(*computation.node().constant);
    case Computation::Kind::lambda: return format_text("({} -> {})", computation.name(), parts[0]);
    case Computation::Kind::block: {
      const auto local_text = [](const Computation::Local& local) { return local.first + "=" + to_text(local.second); };
      return format_text("(let {} in {})", each_of(locals_of(computation.node().local_names, parts), local_text),
                         parts.back());
    }
    case Computation::Kind::call: return format_text("{}({})", parts[0], parts[1]);
    case Computation::Kind::structure: return struct_text(parts, computation.type().names());
    case Computation::Kind::selection: return format_text("{}[{}]", parts[0], computation.node().index);
    default: return computation.name();
  }
}

}  // namespace lamina::federated
