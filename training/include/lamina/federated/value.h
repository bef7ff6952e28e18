#pragma once

#include <lamina/federated/type.h>
#include <lamina/graph/tensor.h>

namespace lamina::federated {

class Computation;

/// What goes into an executor and comes out of it. It never changes, and copies share their tensors.
class Value {
 public:
  enum class Kind : uint8_t { tensor, structure, sequence, computation, placed, placement, intrinsic };

  /// The empty struct.
  Value();
  Value(Tensor tensor);
  Value(const Computation& computation);
  Value(Placement placement);
  /// With a name for each item, or for none.
  static Value structure(std::vector<Value> items, std::vector<std::string> names = {});
  static Value structure_of(const Tensors& tensors);
  static Value sequence(std::vector<Value> items);
  static Value at_server(Value member);
  /// One for each client, in their order.
  static Value at_clients(std::vector<Value> members);
  static Value at_all_clients(Value member);
  /// A function that the federating executor knows by name, such as "federated_sum".
  static Value intrinsic(std::string name);

  Kind kind() const;

  // Each of these refuses a value of another kind.
  const Tensor& tensor() const;
  /// The items of a struct or a sequence, or the members of a placed value: just one if they are all equal.
  const std::vector<Value>& items() const;
  const std::vector<std::string>& names() const;
  const Value& operator[](size_t index) const;
  const Value& operator[](std::string_view name) const;
  /// The one member of a value at the server, or of one that is equal at all clients.
  const Value& member() const;
  /// The placement of a placed value, or the placement that this value is.
  Placement placement() const;
  bool all_equal() const;
  const Computation& computation() const;
  const std::string& intrinsic_name() const;

  /// Those among its items too, to any depth, in order.
  Tensors tensors() const;

  struct Node;
  const Node& node() const { return *node_; }

 private:
  explicit Value(Node node);

  std::shared_ptr<const Node> node_;
};

/// The narrowest type that `value` fits. An intrinsic and an empty sequence have none.
Type type_of(const Value& value);
/// Its outline, in the notation of types, without the numbers.
std::string to_text(const Value& value);

/// The bytes have a version and a checksum, and hold tensors bit for bit. Equal values give equal bytes.
std::string to_bytes(const Value& value);
std::string to_bytes(const Type& type);
/// Both throw InputError for bytes that are damaged, cut short or of another version.
Value value_from_bytes(std::string_view bytes);
Type type_from_bytes(std::string_view bytes);

}  // namespace lamina::federated
