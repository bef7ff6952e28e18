#include <algorithm>
#include <set>

#include "federated/executors/nodes.h"

namespace lamina::federated {
namespace {

const Type::Node& node_of(const Type& type, Type::Kind kind, const char* noun) {
  require(type.kind() == kind, "the type {} is not {}.", type, noun);
  return type.node();
}

std::vector<Type> data_member(Type member, const char* owner) {
  require(member.is_data(), "{} holds tensors, structs and sequences, not {}.", owner, member);
  return {std::move(member)};
}

void add_specs(const Type& type, Specs& specs, std::string_view user) {
  if (type.kind() == Type::Kind::tensor) return specs.push_back(type.spec());
  require(type.kind() == Type::Kind::structure, "{} takes tensors and structs of them, not {}.", user, type);
  for (const Type& item : type.items()) add_specs(item, specs, user);
}

}  // namespace

int level_above(int inner) {
  require(inner < most_levels, "types, values and computations may be at most {} levels within each other.",
          most_levels);
  return inner + 1;
}

void check_names(const std::vector<std::string>& names, size_t count) {
  require(names.empty() || names.size() == count, "a struct of {} items needs as many names, or none, got {}.", count,
          names.size());
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    require(!name.empty(), "a struct's names cannot be empty.");
    require(seen.insert(name).second, "a struct has the name '{}' twice.", name);
  }
}

Type::Type(Node node) {
  node.has_function = node.kind == Type::Kind::function;
  node.has_placed = node.kind == Type::Kind::placed;
  node.is_data =
      node.kind == Type::Kind::tensor || node.kind == Type::Kind::structure || node.kind == Type::Kind::sequence;
  for (const Type& part : node.parts) {
    node.has_function |= part.node_->has_function;
    node.has_placed |= part.node_->has_placed;
    node.is_data &= part.node_->is_data;
    node.levels = std::max(node.levels, level_above(part.node_->levels));
  }
  node_ = std::make_shared<const Node>(std::move(node));
}

Type::Type() : Type(Node{Type::Kind::structure}) {}

Type Type::tensor(Shape shape, DType dtype) {
  // A trace's symbols mean nothing outside it.
  std::replace_if(shape.begin(), shape.end(), std::not_fn(&Dim::known), unknown);
  return Type({.kind = Type::Kind::tensor, .spec = {std::move(shape), dtype}});
}

Type Type::structure(std::vector<Type> items, std::vector<std::string> names) {
  check_names(names, items.size());
  return Type({Type::Kind::structure, std::move(items), std::move(names)});
}

Type Type::sequence(Type member) { return Type({Type::Kind::sequence, data_member(std::move(member), "a sequence")}); }

Type Type::function(Type parameter, Type result) {
  return Type({Type::Kind::function, {std::move(parameter), std::move(result)}});
}

Type Type::at_server(Type member) {
  return Type({.kind = Type::Kind::placed, .parts = data_member(std::move(member), "the server"), .all_equal = true});
}

Type Type::at_clients(Type member, bool all_equal) {
  return Type({.kind = Type::Kind::placed,
               .parts = data_member(std::move(member), "a client"),
               .placement = Placement::clients,
               .all_equal = all_equal});
}

Type Type::of_placements() { return Type(Node{Type::Kind::placement}); }

Type::Kind Type::kind() const { return node_->kind; }
bool Type::is_data() const { return node_->is_data; }
const Spec& Type::spec() const { return node_of(*this, Type::Kind::tensor, "a tensor").spec; }
const std::vector<Type>& Type::items() const { return node_of(*this, Type::Kind::structure, "a struct").parts; }
const std::vector<std::string>& Type::names() const { return node_of(*this, Type::Kind::structure, "a struct").names; }
size_t Type::index_of(std::string_view name) const { return index_in(*this, name); }
const Type& Type::parameter() const { return node_of(*this, Type::Kind::function, "a function").parts[0]; }
const Type& Type::result() const { return node_of(*this, Type::Kind::function, "a function").parts[1]; }
Placement Type::placement() const { return node_of(*this, Type::Kind::placed, "placed").placement; }
bool Type::all_equal() const { return node_of(*this, Type::Kind::placed, "placed").all_equal; }

const Type& Type::member() const {
  return kind() == Type::Kind::sequence ? node_->parts[0]
                                        : node_of(*this, Type::Kind::placed, "placed, or a sequence").parts[0];
}

bool Type::accepts(const Type& other) const {
  const Node &own = *node_, &given = *other.node_;
  if (&own == &given) return true;
  if (own.kind != given.kind) return false;
  if (own.kind == Type::Kind::function)
    return other.parameter().accepts(parameter()) && result().accepts(other.result());
  return own.spec.dtype == given.spec.dtype &&
         std::equal(own.spec.shape.begin(), own.spec.shape.end(), given.spec.shape.begin(), given.spec.shape.end(),
                    [](Dim open, Dim length) { return !open.known() || open == length; }) &&
         (given.names.empty() || own.names == given.names) && own.placement == given.placement &&
         (given.all_equal || !own.all_equal) &&
         std::equal(own.parts.begin(), own.parts.end(), given.parts.begin(), given.parts.end(),
                    std::mem_fn(&Type::accepts));
}

bool Type::operator==(const Type& other) const { return accepts(other) && other.accepts(*this); }

const Type& type_of_call(const Type& function, const Type& argument) {
  require(function.kind() == Type::Kind::function, "only a function can be called, not {}.", function);
  if (!function.parameter().accepts(argument)) refuse("the function {} cannot take {}.", function, argument);
  return function.result();
}

const Type& type_of_selection(const Type& source, size_t index) {
  if (index >= source.items().size()) refuse("{} has no item {}.", source, index);
  return source.items()[index];
}

Specs tensor_specs(const Type& type, std::string_view user) {
  Specs specs;
  add_specs(type, specs, user);
  return specs;
}

std::string to_text(Placement placement) { return placement == Placement::server ? "server" : "clients"; }

std::string to_text(const Type& type) {
  switch (type.kind()) {
    case Type::Kind::tensor: {
      std::string lengths;
      for (const Dim length : type.spec().shape) lengths += (lengths.empty() ? "" : ",") + to_text(length);
      return to_text(type.spec().dtype) + (lengths.empty() ? "" : "[" + lengths + "]");
    }
    case Type::Kind::structure: return struct_text(type.items(), type.names());
    case Type::Kind::sequence: return to_text(type.member()) + "*";
    case Type::Kind::function: return format_text("({} -> {})", type.parameter(), type.result());
    case Type::Kind::placed: {
      const std::string member = to_text(type.member());
      return (type.all_equal() ? member : "{" + member + "}") + "@" + to_text(type.placement());
    }
    default: return "placement";
  }
}

}  // namespace lamina::federated
