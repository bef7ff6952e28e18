#include <lamina/graph/device.h>

#include "federated/executors/nodes.h"

namespace lamina::federated {
namespace {

const Value::Node& node_of(const Value& value, Value::Kind kind, const char* noun) {
  require(value.kind() == kind, "the value {} is not {}.", value, noun);
  return value.node();
}

std::vector<Value> data_members(std::vector<Value> members, const char* owner) {
  for (const Value& member : members)
    require(member.node().is_data, "{} holds tensors, structs and sequences, not {}.", owner, member);
  return members;
}

void add_tensors(const Value& value, Tensors& tensors) {
  if (value.kind() == Value::Kind::tensor) tensors.push_back(value.tensor());
  for (const Value& item : value.node().items) add_tensors(item, tensors);
}

/// The narrowest type that accepts two types of data.
std::optional<Type> common_type(const Type& a, const Type& b) {
  if (a.accepts(b)) return a;
  if (a.kind() != b.kind() || a.node().parts.size() != b.node().parts.size()) return {};
  if (a.kind() == Type::Kind::tensor) {
    Spec spec = a.spec();
    if (spec.dtype != b.spec().dtype || spec.rank() != b.spec().rank()) return {};
    for (int axis = 0; axis < spec.rank(); ++axis) {
      if (spec.shape[axis] != b.spec().shape[axis]) spec.shape[axis] = unknown;
    }
    return Type::tensor(spec.shape, spec.dtype);
  }
  std::vector<Type> parts;
  for (size_t i = 0; i < a.node().parts.size(); ++i) {
    const std::optional<Type> part = common_type(a.node().parts[i], b.node().parts[i]);
    if (!part) return {};
    parts.push_back(*part);
  }
  if (a.kind() == Type::Kind::sequence) return Type::sequence(parts[0]);
  if (!a.names().empty() && !b.names().empty() && a.names() != b.names()) return {};
  return Type::structure(parts, a.names().empty() ? b.names() : a.names());
}

Type member_type(const Value& value) {
  require(!value.items().empty(), "an empty sequence does not tell its type.");
  Type type = type_of(value.items()[0]);
  for (const Value& item : value.items()) {
    const std::optional<Type> common = common_type(type, type_of(item));
    require(common.has_value(), "{} and {} have no common type.", type, item);
    type = *common;
  }
  return type;
}

/// All of it but the items.
bool outline_fits(const Value& value, const Type& type) {
  switch (value.kind()) {
    case Value::Kind::tensor: return type.accepts(type_of(value));
    case Value::Kind::structure:
      return type.kind() == Type::Kind::structure && type.items().size() == value.items().size() &&
             (value.names().empty() || value.names() == type.names());
    case Value::Kind::sequence: return type.kind() == Type::Kind::sequence;
    case Value::Kind::computation: return type.accepts(value.computation().type());
    case Value::Kind::placed:
      return type.kind() == Type::Kind::placed && type.placement() == value.placement() &&
             (value.all_equal() || !type.all_equal());
    case Value::Kind::placement: return type.kind() == Type::Kind::placement;
    default: return type.kind() == Type::Kind::function;
  }
}

class Fitting {
 public:
  Fitting(const Value& value, const Type& type) : whole_value_(value), whole_type_(type) {}

  Value of(const Value& value, const Type& type) const {
    if (!outline_fits(value, type)) {
      refuse("the value {} does not fit the type {}{}.", whole_value_, whole_type_,
             &value == &whole_value_ ? "" : format_text(": it has {} in place of {}", value, type));
    }
    if (value.kind() == Value::Kind::tensor) {
      require(value.tensor().concrete(), "a symbolic tensor of {} has no values for an executor to hold.", value);
      return to_host(value.tensor().mask().defined() ? value.tensor().with_mask({}) : value.tensor());
    }
    if (value.kind() == Value::Kind::computation) {
      const auto& unbound = value.computation().node().unbound;
      if (!unbound.empty()) refuse("no lambda or block binds the reference '{}'.", unbound.begin()->first);
    }
    const std::vector<Value>& given = value.node().items;
    if (given.empty()) return value;
    std::vector<Value> items;
    items.reserve(given.size());
    for (size_t i = 0; i < given.size(); ++i)
      items.push_back(of(given[i], value.kind() == Value::Kind::structure ? type.items()[i] : type.member()));
    if (value.kind() == Value::Kind::structure) return Value::structure(std::move(items), type.names());
    if (value.kind() == Value::Kind::sequence) return Value::sequence(std::move(items));
    if (value.placement() == Placement::server) return Value::at_server(items[0]);
    return value.all_equal() ? Value::at_all_clients(items[0]) : Value::at_clients(std::move(items));
  }

 private:
  const Value& whole_value_;
  const Type& whole_type_;
};

Value take_tensors(const Type& type, Tensors::const_iterator& next) {
  if (type.kind() == Type::Kind::tensor) return *next++;
  return Value::structure(each_of(type.items(), [&](const Type& item) { return take_tensors(item, next); }),
                          type.names());
}

/// A sequence may be long, and clients many.
std::string first_few(const std::vector<Value>& items) {
  constexpr size_t most_shown = 3;
  if (items.size() <= most_shown) return to_text(items);
  return format_text("{} and {} more", std::vector(items.begin(), items.begin() + most_shown),
                     items.size() - most_shown);
}

}  // namespace

Value::Value(Node node) {
  node.is_data =
      node.kind == Value::Kind::tensor || node.kind == Value::Kind::structure || node.kind == Value::Kind::sequence;
  node.has_state = node.computation && node.computation->node().has_state;
  for (const Value& item : node.items) {
    node.is_data &= item.node_->is_data;
    node.has_state |= item.node_->has_state;
    node.levels = std::max(node.levels, level_above(item.node_->levels));
  }
  node_ = std::make_shared<const Node>(std::move(node));
}

Value::Value() : Value(Node{Value::Kind::structure}) {}
Value::Value(const Computation& computation) : Value({.kind = Value::Kind::computation, .computation = computation}) {}
Value::Value(Placement placement) : Value({.kind = Value::Kind::placement, .placement = placement}) {}

Value::Value(Tensor tensor) : Value({.kind = Value::Kind::tensor, .tensor = std::move(tensor)}) {
  require(node_->tensor.defined(), "a value cannot be an undefined tensor.");
}

Value Value::structure(std::vector<Value> items, std::vector<std::string> names) {
  check_names(names, items.size());
  return Value({Value::Kind::structure, std::move(items), std::move(names)});
}

Value Value::structure_of(const Tensors& tensors) { return structure({tensors.begin(), tensors.end()}); }

Value Value::sequence(std::vector<Value> items) {
  return Value({Value::Kind::sequence, data_members(std::move(items), "a sequence")});
}

Value Value::at_server(Value member) {
  return Value(
      {.kind = Value::Kind::placed, .items = data_members({std::move(member)}, "the server"), .all_equal = true});
}

Value Value::at_clients(std::vector<Value> members) {
  require(!members.empty(), "a value at the clients needs at least one member.");
  return Value({.kind = Value::Kind::placed,
                .items = data_members(std::move(members), "a client"),
                .placement = Placement::clients});
}

Value Value::at_all_clients(Value member) {
  return Value({.kind = Value::Kind::placed,
                .items = data_members({std::move(member)}, "a client"),
                .placement = Placement::clients,
                .all_equal = true});
}

Value Value::intrinsic(std::string name) { return Value({.kind = Value::Kind::intrinsic, .names = {std::move(name)}}); }

Value::Kind Value::kind() const { return node_->kind; }
const Tensor& Value::tensor() const { return node_of(*this, Value::Kind::tensor, "a tensor").tensor; }
const std::vector<std::string>& Value::names() const {
  return node_of(*this, Value::Kind::structure, "a struct").names;
}
const Value& Value::operator[](std::string_view name) const { return items()[index_in(*this, name)]; }
bool Value::all_equal() const { return node_of(*this, Value::Kind::placed, "placed").all_equal; }
const Computation& Value::computation() const {
  return *node_of(*this, Value::Kind::computation, "a computation").computation;
}
const std::string& Value::intrinsic_name() const {
  return node_of(*this, Value::Kind::intrinsic, "an intrinsic").names[0];
}

const std::vector<Value>& Value::items() const {
  require(kind() == Value::Kind::structure || kind() == Value::Kind::sequence || kind() == Value::Kind::placed,
          "the value {} has no items.", *this);
  return node_->items;
}

const Value& Value::operator[](size_t index) const {
  require(index < items().size(), "{} has no item {}.", *this, index);
  return items()[index];
}

const Value& Value::member() const {
  require(all_equal(), "the value {} has a member for each client. Use items().", *this);
  return items()[0];
}

Placement Value::placement() const {
  return kind() == Value::Kind::placement ? node_->placement : node_of(*this, Value::Kind::placed, "placed").placement;
}

Tensors Value::tensors() const {
  Tensors all;
  add_tensors(*this, all);
  return all;
}

Type type_of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::tensor: return Type::tensor(value.tensor().shape(), value.tensor().dtype());
    case Value::Kind::structure: return Type::structure(each_of(value.items(), type_of), value.names());
    case Value::Kind::sequence: return Type::sequence(member_type(value));
    case Value::Kind::computation: return value.computation().type();
    case Value::Kind::placed:
      return value.placement() == Placement::server ? Type::at_server(member_type(value))
                                                    : Type::at_clients(member_type(value), value.all_equal());
    case Value::Kind::placement: return Type::of_placements();
    default: refuse("the intrinsic '{}' does not tell its type.", value.intrinsic_name());
  }
}

std::string to_text(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::structure: return struct_text(value.items(), value.names());
    case Value::Kind::sequence: return "[" + first_few(value.items()) + "]";
    case Value::Kind::placed:
      return (value.all_equal() ? to_text(value.member()) : "{" + first_few(value.items()) + "}") + "@" +
             to_text(value.placement());
    case Value::Kind::placement: return to_text(value.placement());
    case Value::Kind::intrinsic: return value.intrinsic_name();
    default: return to_text(type_of(value));
  }
}

Value fitted(const Value& value, const Type& type) { return Fitting(value, type).of(value, type); }

Value value_of_tensors(const Type& type, const Tensors& tensors) {
  auto next = tensors.begin();
  return take_tensors(type, next);
}

}  // namespace lamina::federated
