#include <lamina/graph/error.h>
#include <lamina/graph/tensor.h>

#include <cstring>

#include "ir/tensor_state.h"

namespace lamina {

bool Tensor::concrete() const {
  return defined() && (state_->buffer != nullptr || state_->on_device != nullptr ||
                       (state_->sparse != nullptr && state_->trace == 0));
}

const Spec& Tensor::spec() const {
  require(defined(), "this Tensor was never given a value.");
  return state_->spec;
}

const void* Tensor::data(DType expected) const {
  require(dtype() == expected, "the tensor holds {}, not {}. Use to_vector, which converts.", dtype(), expected);
  return detail::bytes_of(*this);
}

Tensor Tensor::converted(DType dtype) const { return detail::converted(*this, dtype); }

void Tensor::require_one_element() const {
  require(!concrete() || shape().elements() == 1, "item needs a tensor of one value, got shape {}.", shape());
}

TensorList::operator Tensor() const {
  require(size() == 1, "expected one tensor, but there are {}. Pick one by its index.", size());
  return front();
}

NestedValues::NestedValues(std::initializer_list<NestedValues> rows) : shape{rows.size()} {
  if (rows.size() == 0) return;
  const Shape& row_shape = rows.begin()->shape;
  shape.insert(shape.end(), row_shape.begin(), row_shape.end());
  for (const NestedValues& row : rows) {
    require(row.shape == row_shape, "a tensor's rows must be alike, got shapes {} and {}.", row_shape, row.shape);
    values.insert(values.end(), row.values.begin(), row.values.end());
  }
}

Tensor tensor(const NestedValues& values, DType dtype) {
  return detail::converted(tensor(values.values, values.shape), dtype);
}

Tensor tensor_from_bytes(const Spec& spec, const void* data, size_t bytes) {
  Tensor result = detail::allocate_tensor(spec);
  require(bytes == spec.bytes(), "a tensor of shape {} needs {} values, got {}.", spec.shape, spec.shape.elements(),
          bytes / size_of(spec.dtype));
  if (bytes > 0) std::memcpy(detail::bytes_of(result), data, bytes);
  return result;
}

Specs specs_of(const Tensors& tensors) {
  Specs specs;
  specs.reserve(tensors.size());
  for (const Tensor& each : tensors) specs.push_back(each.spec());
  return specs;
}

}  // namespace lamina
