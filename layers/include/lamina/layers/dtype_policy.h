#pragma once

#include <lamina/graph/config.h>
#include <lamina/graph/detail/precision.h>

namespace lamina {

/// A layer's `dtype`: a plain type, "mixed_float16" or "mixed_bfloat16". Under the last two its weights are float32,
/// and its inputs, outputs and products are rounded to 16 bits.
class DTypePolicy {
 public:
  /// Takes the policy that `set_dtype_policy` gave last, or float32.
  DTypePolicy();
  /// Refuses a storage type, in which a layer could not compute.
  DTypePolicy(DType dtype);
  DTypePolicy(const char* name) : DTypePolicy(from_config(name)) {}
  static DTypePolicy from_config(const Config& config);
  Config config() const;

  /// The type of the layer's weights and tensors.
  operator DType() const { return dtype_; }
  detail::Precision precision() const { return precision_; }

 private:
  DType dtype_ = DType::float32;
  detail::Precision precision_ = detail::Precision::full;
};

/// Sets the policy of the layers that are made from now on without a `dtype`.
void set_dtype_policy(DTypePolicy policy);

namespace detail {
/// Overrides that default policy for this thread, while the scope lives.
class DTypePolicyScope {
 public:
  explicit DTypePolicyScope(DTypePolicy policy);
  ~DTypePolicyScope();
  DTypePolicyScope(const DTypePolicyScope&) = delete;
  DTypePolicyScope& operator=(const DTypePolicyScope&) = delete;

 private:
  DTypePolicy policy_;
  const DTypePolicy* outer_;
};
}  // namespace detail

}  // namespace lamina
