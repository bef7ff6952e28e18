// What a tensor carries beside its values: its mask, and the logits that it was made from.

#include "ir/tensor_state.h"
#include "ops/arrange.h"
#include "ops/composites.h"

namespace lamina {

Tensor Tensor::mask() const { return defined() ? state_->mask : Tensor(); }

Tensor Tensor::with_mask(const Tensor& mask) const {
  if (mask.identity() == this->mask().identity()) return *this;
  if (mask.defined()) require(mask.dtype() == DType::boolean, "a mask must hold bool, got {}.", mask.spec());
  Tensor masked = record(prim::Reshape{shape()}, {*this});
  masked.state_->mask = mask;
  masked.state_->logits = state_->logits;
  masked.state_->logits_activation = state_->logits_activation;
  return masked;
}

Tensor detail::with_logits(Tensor y, const Tensor& logits, std::string_view activation) {
  y.identity()->logits = logits;
  y.identity()->logits_activation = activation;
  return y;
}

Tensor detail::logits_of(const Tensor& y, std::string_view activation) {
  return y.identity()->logits_activation == activation ? y.identity()->logits : Tensor();
}

}  // namespace lamina
