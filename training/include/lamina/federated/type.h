#pragma once

#include <lamina/graph/shape.h>
#include <lamina/graph/text.h>

#include <memory>

namespace lamina::federated {

enum class Placement : uint8_t { server, clients };

/// What is known of a value without having it. It never changes.
/// Tensors, and structs and sequences of them, are called data. Only data can be placed or be in a sequence.
class Type {
 public:
  enum class Kind : uint8_t { tensor, structure, sequence, function, placed, placement };

  /// The empty struct, which a function takes or gives in place of nothing.
  Type();
  /// A length may be `unknown`.
  static Type tensor(Shape shape = {}, DType dtype = DType::float32);
  /// With a name for each item, or for none.
  static Type structure(std::vector<Type> items, std::vector<std::string> names = {});
  static Type sequence(Type member);
  static Type function(Type parameter, Type result);
  static Type at_server(Type member);
  static Type at_clients(Type member, bool all_equal = false);
  /// The type of `Placement::server` and `Placement::clients` as values.
  static Type of_placements();

  Kind kind() const;
  bool is_data() const;

  // Each of these refuses a type of another kind.
  const Spec& spec() const;
  const std::vector<Type>& items() const;
  const std::vector<std::string>& names() const;
  size_t index_of(std::string_view name) const;
  const Type& parameter() const;
  const Type& result() const;
  /// The type of a sequence's items, or of a placed type's members.
  const Type& member() const;
  Placement placement() const;
  /// True at the server.
  bool all_equal() const;

  /// Whether every value of `other` fits this type. An unknown length takes any length, a struct with names takes one
  /// without, and clients that may differ take clients that are all equal.
  bool accepts(const Type& other) const;
  bool operator==(const Type& other) const;

  struct Node;
  const Node& node() const { return *node_; }

 private:
  explicit Type(Node node);

  std::shared_ptr<const Node> node_;
};

using lamina::to_text;
std::string to_text(Placement placement);
/// As in `(<w=float32[None,3], n=int64>@server -> {float32*}@clients)`. Braces mark clients that may differ.
std::string to_text(const Type& type);

}  // namespace lamina::federated
