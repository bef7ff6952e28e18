#pragma once

// What types, values and computations are made of.

#include <lamina/federated/computation.h>
#include <lamina/graph/error.h>

#include <algorithm>
#include <map>
#include <optional>

namespace lamina::federated {

/// Bounds every recursion over types, values and computations.
inline constexpr int most_levels = 200;
/// One more than `inner`, within the limit.
int level_above(int inner);

/// Refuses names that are missing, empty or repeated. To have none is fine.
void check_names(const std::vector<std::string>& names, size_t count);

/// In a struct's type or value.
template <class Struct>
size_t index_in(const Struct& owner, std::string_view name) {
  const std::vector<std::string>& names = owner.names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) refuse("{} has no item '{}'.{}", owner, name, suggest(name, names));
  return found - names.begin();
}

/// `change` of each item.
template <class Item, class Change>
auto each_of(const std::vector<Item>& items, const Change& change) {
  std::vector<std::decay_t<std::invoke_result_t<const Change&, const Item&>>> changed;
  changed.reserve(items.size());
  for (const Item& item : items) changed.push_back(std::invoke(change, item));
  return changed;
}

/// `<a=x, b=y>`
template <class Item>
std::string struct_text(const std::vector<Item>& items, const std::vector<std::string>& names) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) texts.push_back((names.empty() ? "" : names[i] + "=") + to_text(items[i]));
  return format_text("<{}>", texts);
}

struct Type::Node {
  Kind kind;
  /// A struct's items, a member, or a parameter and a result.
  std::vector<Type> parts = {};
  std::vector<std::string> names = {};
  Spec spec = {};
  Placement placement = Placement::server;
  bool all_equal = false;

  // These follow from the rest.
  bool has_function = false, has_placed = false, is_data = true;
  int levels = 0;
};

/// The result's type. Refuses an argument that does not fit.
const Type& type_of_call(const Type& function, const Type& argument);
const Type& type_of_selection(const Type& source, size_t index);
/// The specs of tensors and structs, in order. Refuses any other type, as "`user` takes …".
Specs tensor_specs(const Type& type, std::string_view user);

struct Value::Node {
  Kind kind;
  std::vector<Value> items = {};
  /// A struct's, or an intrinsic's one.
  std::vector<std::string> names = {};
  Tensor tensor = {};
  std::optional<Computation> computation = {};
  Placement placement = Placement::server;
  bool all_equal = false;

  // These follow from the rest.
  bool is_data = true, has_state = false;
  int levels = 0;
};

/// `value` with the names of `type`, and its tensors on the host. If it does not fit, the error shows both.
Value fitted(const Value& value, const Type& type);
/// The reverse of `Value::tensors`, for a type of tensors and structs.
Value value_of_tensors(const Type& type, const Tensors& tensors);

class StoredGraph;

struct Computation::Node {
  Kind kind;
  Type type;
  std::vector<Computation> parts = {};
  std::string name = {};
  std::vector<std::string> local_names = {};
  /// The index that a selection takes from its struct.
  size_t index = 0;
  std::optional<Value> constant = {};
  std::shared_ptr<const StoredGraph> graph = {};

  // These follow from the rest.
  /// The references that nothing in it binds, with the types under which each is used.
  std::map<std::string, std::vector<Type>> unbound = {};
  /// Whether two evaluations or calls may differ, or leave a trace.
  bool has_state = false;
  bool has_placed = false;
  int levels = 0;
};

}  // namespace lamina::federated
