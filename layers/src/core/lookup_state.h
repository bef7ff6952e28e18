#pragma once

#include <lamina/layers/layer.h>

namespace lamina::detail {

/// What loading weights needs of a TextVectorization, a StringLookup, an IntegerLookup or a Discretization. A body has
/// this as a base.
class LookupState {
 public:
  static constexpr bool is_lookup = true;

  virtual ~LookupState() = default;
  virtual bool has_vocabulary() const = 0;
  /// Refuses the vocabulary in the `arguments` of a saved layer of the same class unless it gives the same numbers
  /// here. The result makes it this layer's, as if it had been given, and cannot fail.
  virtual std::function<void()> vocabulary_setter(const Config& arguments) = 0;
};

/// Null for any other layer.
inline LookupState* as_lookup(const Layer& layer) { return dynamic_cast<LookupState*>(&layer.body()); }

}  // namespace lamina::detail
