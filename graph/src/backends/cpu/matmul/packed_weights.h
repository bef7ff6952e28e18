#pragma once

#include <lamina/graph/kernel.h>

#include <memory>
#include <mutex>

#include "backends/cpu/runtime/scratch.h"

namespace lamina::cpu {

/// A kernel's own layout of one of its inputs. It is made in every run or, if the input is a constant, once for all
/// plans that want the same layout.
class PackedWeights {
 public:
  /// Identifies a layout: two packed copies of one array are the same if their forms are.
  struct Form {
    std::string_view name;
    Ints parameters;
    bool operator<(const Form& other) const {
      return name != other.name ? name < other.name : parameters < other.parameters;
    }
  };

  PackedWeights() = default;
  /// `constant` is undefined for an input that can change between runs.
  PackedWeights(const Tensor& constant, Form form, int64_t floats, ScratchLayout& layout);

  /// For a kernel that can do without a lasting copy: whether one more copy under this name is worth its memory.
  static bool has_room_for(const Tensor& constant, std::string_view form_name);

  bool is_kept() const { return kept_ != nullptr; }

  /// `pack(to)` fills the layout.
  template <class Pack>
  const float* get(std::byte* scratch, const Pack& pack) const {
    if (kept_ == nullptr) {
      pack(fresh_.in(scratch));
      return fresh_.in(scratch);
    }
    std::call_once(kept_->is_packed, pack, kept_->floats);
    return kept_->floats;
  }

 private:
  struct Cache;
  struct Kept {
    /// While this holds the source, no other array can have its address.
    Tensor source, packed;
    float* floats;
    std::once_flag is_packed;
  };

  ScratchArray<float> fresh_;
  std::shared_ptr<Kept> kept_;
};

/// The input's value if it never changes, or else an undefined tensor.
inline Tensor constant_input(const KernelRequest& request, size_t input) {
  return input < request.values.size() && request.values[input].concrete() ? request.values[input] : Tensor();
}

}  // namespace lamina::cpu
