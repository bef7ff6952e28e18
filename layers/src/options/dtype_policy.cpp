#include <lamina/graph/internal/base.h>
#include <lamina/layers/dtype_policy.h>

#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "core/quantizable.h"

namespace lamina {
namespace {

using detail::Precision;

constexpr std::array mixed_policies = {std::pair("mixed_float16", Precision::float16),
                                       std::pair("mixed_bfloat16", Precision::bfloat16)};

constexpr std::string_view source_mark = "_from_";

// For an atomic that is aligned to less than its size, clang calls libatomic.
struct alignas(std::bit_ceil(sizeof(DTypePolicy))) AlignedPolicy {
  DTypePolicy policy;
};

std::atomic<AlignedPolicy>& process_policy() {
  static std::atomic<AlignedPolicy> policy = AlignedPolicy{DType::float32};
  return policy;
}

thread_local const DTypePolicy* thread_policy = nullptr;

}  // namespace

DTypePolicy::DTypePolicy() : DTypePolicy(thread_policy != nullptr ? *thread_policy : process_policy().load().policy) {}

DTypePolicy::DTypePolicy(DType dtype) : dtype_(detail::arithmetic_type_named(to_text(dtype))) {}

DTypePolicy DTypePolicy::from_config(const Config& config) {
  if (config.is_null()) return {};
  const std::string& name = config.as_text();
  if (const size_t mark = name.find(source_mark); mark != std::string::npos) {
    const detail::Quantization mode = detail::quantization_named(name.substr(0, mark));
    const std::string source = name.substr(mark + source_mark.size());
    require(source == "float32" || source == "float64" || source == "mixed_bfloat16",
            "the dtype '{}' is not supported. int8 goes with float32, float64 and mixed_bfloat16.", name);
    return from_config(source).with_quantization(mode);
  }
  for (const auto& [mixed_name, precision] : mixed_policies) {
    if (name != mixed_name) continue;
    DTypePolicy policy(DType::float32);
    policy.precision_ = precision;
    return policy;
  }
  require(name.find("float16") == std::string::npos,
          "the dtype '{}' is not supported. For 16 bits, use 'mixed_float16' or 'mixed_bfloat16'.", name);
  return detail::arithmetic_type_named(name);
}

DTypePolicy DTypePolicy::with_quantization(detail::Quantization quantization) const {
  DTypePolicy policy = *this;
  policy.quantization_ = quantization;
  return policy;
}

Config DTypePolicy::config() const {
  if (quantization_ != detail::Quantization::none) {
    return format_text("{}{}{}", detail::name_of(quantization_), source_mark,
                       with_quantization(detail::Quantization::none).config().as_text());
  }
  for (const auto& [name, precision] : mixed_policies) {
    if (precision == precision_) return name;
  }
  return to_text(dtype_);
}

detail::Quantization detail::quantization_named(const std::string& name) {
  for (const Quantization mode : {Quantization::int8, Quantization::int8_weights}) {
    if (name == name_of(mode)) return mode;
  }
  refuse("the quantization '{}' is not supported. lamina has 'int8' and 'int8_weights'.", name);
}

std::string detail::name_of(Quantization mode) { return mode == Quantization::int8 ? "int8" : "int8_weights"; }

void set_dtype_policy(DTypePolicy policy) {
  require(is_floating(policy), "the dtype policy must be a floating-point one, got {}.", policy.config());
  process_policy() = AlignedPolicy{policy};
}

detail::DTypePolicyScope::DTypePolicyScope(DTypePolicy policy)
    : policy_(policy), outer_(std::exchange(thread_policy, &policy_)) {}
detail::DTypePolicyScope::~DTypePolicyScope() { thread_policy = outer_; }

}  // namespace lamina
