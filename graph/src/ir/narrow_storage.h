#pragma once

// A float32 weight that does not train can be held in bfloat16. It still says float32 and is read as that, so only code
// that wants to save the memory needs to know.
//
// It becomes narrow when it is assigned a bfloat16 tensor while it is frozen. A thaw or any other write widens it.

#include <lamina/graph/variable.h>

namespace lamina::detail {

/// Only such a weight ever becomes narrow. Its layer reads it with `stored_value`.
void allow_narrow(const Variable& weight);
/// A trace that asks is recorded again once the answer has changed.
bool is_narrow(const Variable& weight);

/// As `read`, but in bfloat16 if the weight is narrow. Assigning it back keeps the weight so.
Tensor stored_value(const Variable& weight);
Tensors stored_values(const Variables& weights);

/// Holds `value` in bfloat16, if the rule above says so.
bool assign_narrow(const Variable& weight, const Tensor& value);
/// Nothing changes unless it is narrow.
void widen(const Variable& weight);
/// Frees its value in either form. Reading it is an error from then on.
void release_value(const Variable& weight);

/// While one lives, this thread's assignments make weights narrow that are not frozen. No gradient reaches those, so
/// each must be frozen or widened before any training.
class NarrowScope {
 public:
  NarrowScope();
  ~NarrowScope();
  NarrowScope(const NarrowScope&) = delete;
  NarrowScope& operator=(const NarrowScope&) = delete;

 private:
  bool was_active_;
};

}  // namespace lamina::detail
