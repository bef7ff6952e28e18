#pragma once

#include <lamina/graph/shape.h>

#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace lamina {

namespace detail {
struct TensorState;
}

struct Subscript;

/// A handle to an array that never changes. It is concrete (it has values, in row-major order) or symbolic (it stands
/// for a value in a trace or in a model under construction).
class Tensor {
 public:
  /// An undefined tensor, such as an absent gradient.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<detail::TensorState> state) : state_(std::move(state)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  ~Tensor() = default;
  /// Only a named handle can be assigned to. So `x[0] = y`, which could not change `x`, does not compile.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;

  /// Whether the handle holds a tensor at all.
  bool defined() const { return state_ != nullptr; }
  /// Whether it has values that can be read.
  bool concrete() const;
  /// Its shape and its type together.
  const Spec& spec() const;
  /// The length of each axis.
  const Shape& shape() const { return spec().shape; }
  /// The type of its values.
  DType dtype() const { return spec().dtype; }
  /// The number of its axes, which is 0 for a scalar.
  int rank() const { return spec().rank(); }

  /// Indexes the first axis as NumPy does: `x[0]`, `x[-1]`, `x[Slice{1, 3}]`, or `x[rows]` for a tensor of indices.
  Tensor operator[](const Subscript& index) const;
  /// Indexes several axes: `x[{Slice{}, 0}]` is NumPy's `x[:, 0]`.
  Tensor operator[](std::initializer_list<Subscript> key) const;

  /// The values, without a copy. `Element` must be the tensor's own type.
  template <class Element>
  std::span<const Element> values() const {
    return {static_cast<const Element*>(data(dtype_of<Element>())), static_cast<size_t>(int64_t{shape().elements()})};
  }
  /// A copy of the values, converted to `Element`.
  template <class Element>
  std::vector<Element> to_vector() const {
    const Tensor copy = converted(dtype_of<Element>());
    const auto all = copy.values<Element>();
    return {all.begin(), all.end()};
  }
  /// The only value, converted to `Element`.
  template <class Element>
  Element item() const {
    require_one_element();
    return converted(dtype_of<Element>()).template values<Element>()[0];
  }

  /// Which of its leading positions count, as bools: (batch, time) for (batch, time, features). Undefined if all do.
  /// Layers pass masks on, up to the losses and metrics; ops do not.
  Tensor mask() const;
  /// The same values with this mask, or with none.
  Tensor with_mask(const Tensor& mask) const;

  /// An address that copies of one handle share, and no other tensor has.
  detail::TensorState* identity() const { return state_.get(); }

 private:
  const void* data(DType expected) const;
  Tensor converted(DType dtype) const;
  void require_one_element() const;

  std::shared_ptr<detail::TensorState> state_;
};
using Tensors = std::vector<Tensor>;

/// Python's `start:stop:step`. `Slice{}` is a whole axis, `Slice{2}` is `2:`, and `Slice{.step = -1}` is `::-1`.
struct Slice {
  std::optional<int64_t> start = {}, stop = {};
  int64_t step = 1;
};

/// One item of the key in `x[key]`.
struct Subscript {
  enum class Kind : uint8_t { integer, slice, tensor, new_axis, other_axes };

  template <std::integral Integer>
  Subscript(Integer place) : kind(Kind::integer), integer(static_cast<int64_t>(place)) {}
  Subscript(const Slice& range) : kind(Kind::slice), slice(range) {}
  Subscript(Tensor places) : kind(Kind::tensor), tensor(std::move(places)) {}
  Subscript(Kind marker) : kind(marker) {}

  Kind kind;
  int64_t integer = 0;
  Slice slice;
  Tensor tensor;
};
/// In a key, this adds an axis of length 1.
inline constexpr Subscript::Kind newaxis = Subscript::Kind::new_axis;
/// In a key, this is Python's `...`: it stands for all axes that the key does not name.
inline constexpr Subscript::Kind ellipsis = Subscript::Kind::other_axes;

/// One tensor or several: made from either, and usable as a Tensor when it holds just one.
class TensorList : public Tensors {
 public:
  TensorList() = default;
  TensorList(Tensors tensors) : Tensors(std::move(tensors)) {}
  TensorList(std::initializer_list<Tensor> tensors) : Tensors(tensors) {}
  template <class One>
  requires(!std::derived_from<One, Tensors> && std::convertible_to<const One&, Tensor>) TensorList(const One& one)
      : Tensors(1, one) {}

  operator Tensor() const;
};

/// A number, or braces nested to any depth: `{{1, 2}, {3, 4}}`.
struct NestedValues {
  NestedValues(double value) : values{value} {}
  NestedValues(std::initializer_list<NestedValues> rows);

  Shape shape;
  std::vector<double> values;
};

/// Makes a tensor from numbers in braces: `tensor({{1, 2, 3}, {4, 5, 6}})` has the shape (2, 3).
Tensor tensor(const NestedValues& values, DType dtype = DType::float32);
/// Makes a tensor from a copy of the `spec.bytes()` bytes at `data`.
Tensor tensor_from_bytes(const Spec& spec, const void* data, size_t bytes);
/// Makes a tensor of this shape from a copy of `values`, which are in row-major order and set its type.
template <class Element>
Tensor tensor(const std::vector<Element>& values, const Shape& shape) {
  return tensor_from_bytes({shape, dtype_of<Element>()}, values.data(), values.size() * sizeof(Element));
}

/// Gives the shape and type of each tensor.
Specs specs_of(const Tensors& tensors);

/// Prints the values as NumPy does, and of more than 1,000 only the ends of each axis. A symbolic tensor has no values,
/// and prints its shape and type.
std::ostream& operator<<(std::ostream& out, const Tensor& x);
/// Prints each tensor, with a line break between them.
std::ostream& operator<<(std::ostream& out, const Tensors& tensors);
/// These print as they read in messages, with None for an open length.
std::ostream& operator<<(std::ostream& out, const Shape& shape);
std::ostream& operator<<(std::ostream& out, Dim length);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace lamina
