#pragma once

// Zeros that take no memory until they are written. They stand for large arrays whose values come later from a file.

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// A mapping costs a system call and a page of its own, which pays from a few pages on.
inline constexpr size_t least_placeholder_bytes = 16 << 10;

Tensor placeholder(const Spec& spec);
bool is_placeholder(const Tensor& tensor);

/// While one lives, the large weights and optimizer slots that this thread makes begin as placeholders.
class PlaceholderScope {
 public:
  PlaceholderScope();
  ~PlaceholderScope();
  PlaceholderScope(const PlaceholderScope&) = delete;
  PlaceholderScope& operator=(const PlaceholderScope&) = delete;

  /// Whether a variable of this spec is to begin as one now.
  static bool applies_to(const Spec& spec);

 private:
  bool was_active_;
};

}  // namespace lamina::detail
