#pragma once

#include <lamina/graph/shape.h>

#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

namespace lamina {

namespace detail {
struct TensorState;
}

/// A handle to an array that never changes. It is concrete (it has values, in row-major order) or symbolic (it stands
/// for a value in a trace or in a model under construction).
class Tensor {
 public:
  /// An undefined tensor, such as an absent gradient.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<detail::TensorState> state) : state_(std::move(state)) {}

  bool defined() const { return state_ != nullptr; }
  bool concrete() const;
  const Spec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType dtype() const { return spec().dtype; }
  int rank() const { return spec().rank(); }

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

Tensor tensor(const NestedValues& values, DType dtype = DType::float32);
/// A copy of the `spec.bytes()` bytes at `data`.
Tensor tensor_from_bytes(const Spec& spec, const void* data, size_t bytes);
/// A copy of `values`, in row-major order.
template <class Element>
Tensor tensor(const std::vector<Element>& values, const Shape& shape) {
  return tensor_from_bytes({shape, dtype_of<Element>()}, values.data(), values.size() * sizeof(Element));
}

Specs specs_of(const Tensors& tensors);

}  // namespace lamina
