#pragma once

#include <lamina/layers/layer.h>

#include <memory>
#include <unordered_map>

namespace lamina::detail {

/// In Keras 3 a mask is an attribute of a tensor object, and two kinds of layer change it in place: a
/// MultiHeadAttention erases its inputs' masks, and a nested model sets those that its call gives. All later readers of
/// that object see the change: also behind an idle Dropout, which hands its input on, and in the models around. While
/// one of these lives, the networks that this thread runs do the same.
class InPlaceMasks {
 public:
  InPlaceMasks() : outer_(std::exchange(innermost, this)) {}
  ~InPlaceMasks() { innermost = outer_; }
  InPlaceMasks(const InPlaceMasks&) = delete;
  InPlaceMasks& operator=(const InPlaceMasks&) = delete;

  /// Null if there is none.
  static InPlaceMasks* current() { return innermost; }

  /// `value` with the mask that it has by now.
  Tensor updated(const Tensor& value) {
    const auto found = entries_.find(value.identity());
    if (found == entries_.end()) return value;
    const std::shared_ptr<Tensor> mask = found->second.mask;
    Tensor result = value.with_mask(*mask);
    entries_.try_emplace(result.identity(), Entry{result, mask});
    return result;
  }

  void set(const Tensor& value, const Tensor& mask) {
    *entries_.try_emplace(value.identity(), Entry{value, std::make_shared<Tensor>()}).first->second.mask = mask;
  }

 private:
  struct Entry {
    /// Holding it keeps its address from being used again.
    Tensor value;
    /// Shared by the tensors that are one object in Keras.
    std::shared_ptr<Tensor> mask;
  };

  static inline thread_local InPlaceMasks* innermost = nullptr;
  InPlaceMasks* outer_;
  std::unordered_map<const TensorState*, Entry> entries_;
};

}  // namespace lamina::detail
