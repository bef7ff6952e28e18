#pragma once

// From lamina's ops to ONNX's nodes.

#include <optional>
#include <unordered_set>

#include "ir/graph.h"
#include "onnx/builder.h"

namespace lamina::detail {

/// An ONNX value with its axes in their own order.
struct ShapedValue {
  std::string name;
  Shape shape;
};

/// The ONNX value that holds a tensor. Its axis i is the tensor's axis `order[i]`. Most rules work in any order, so a
/// Transpose is written only where one needs another, and none stands between two convolutions.
struct HeldAs {
  std::string name;
  Ints order;
  /// A value with the same elements in another shape, from which this one was made.
  std::optional<ShapedValue> unreshaped = {};
};

/// 0, 1, …, rank - 1
Ints own_order(int rank);
/// The place of `axis` in `order`.
int64_t place_of(int64_t axis, const Ints& order);

/// Translates the nodes of one graph or body.
class OnnxTranslator : public OnnxBuilder {
 public:
  using OnnxBuilder::OnnxBuilder;

  /// The graph's inputs must have been `set`.
  void translate(const Graph& source);

  /// Without an `order`, the axes have their own.
  void set(const Tensor& y, std::string name, Ints order = {});
  void set(const Tensor& y, HeldAs value);
  /// Makes `y` another name for `x`.
  void set_same(const Tensor& y, const Tensor& x);

  HeldAs held(const Tensor& x);
  Ints order_of(const Tensor& x) const;
  /// The order that most spares an op on these operands a Transpose.
  Ints common_order(const Tensors& operands, const Shape& result) const;
  std::string name_of(const Tensor& x) { return name_of(x, own_order(x.rank())); }
  /// If `order` has more axes than `x`, the result broadcasts as `x` does.
  std::string name_of(const Tensor& x, const Ints& order);

  /// Whether the length is known, or a value so far has it.
  bool can_tell(Dim length) const { return length.known() || lengths_.contains(length.code()); }
  /// A vector of int64. An unknown length without a symbol is -1.
  std::string lengths(const Shape& shape);
  /// An int64 scalar.
  std::string length(Dim length);

  /// Whether a later node or an output needs the value of a node's output, or one of its lengths.
  bool is_needed(const Tensor& y) const;
  /// The node that made `x`, if it is a `Definition`.
  template <class Definition>
  const Node* maker(const Tensor& x) const {
    const auto found = makers_.find(x.identity());
    return found != makers_.end() && found->second.op->as<Definition>() != nullptr ? &found->second : nullptr;
  }

 private:
  void translate(Node node);
  void decompose(const Node& node);
  Tensor original(const Tensor& x) const;

  /// It holds every tensor whose address is a key below.
  Tensors seen_;
  std::unordered_map<const TensorState*, HeldAs> values_;
  std::unordered_map<const TensorState*, Tensor> originals_;
  std::unordered_map<const TensorState*, Node> makers_;
  std::unordered_set<const TensorState*> read_;
  /// For each symbol, the first value that has that length, and its axis.
  std::unordered_map<int64_t, std::pair<std::string, int64_t>> lengths_;
};

}  // namespace lamina::detail
