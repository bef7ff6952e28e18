#pragma once

#include <lamina/graph/config.h>
#include <lamina/graph/detail/precision.h>

namespace lamina {

namespace detail {
/// What is rounded to 8 bits: a layer's kernel and its inputs, or its kernel alone.
enum class Quantization : uint8_t { none, int8, int8_weights };
}  // namespace detail

/// A layer's `dtype`: a plain type, "mixed_float16" or "mixed_bfloat16". Under the last two its weights are float32,
/// and its inputs, outputs and products are rounded to 16 bits. That of a quantized layer begins with its mode, as
/// "int8_from_float32" does.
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
  detail::Quantization quantization() const { return quantization_; }
  DTypePolicy with_quantization(detail::Quantization quantization) const;

 private:
  DType dtype_ = DType::float32;
  detail::Precision precision_ = detail::Precision::full;
  detail::Quantization quantization_ = detail::Quantization::none;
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
