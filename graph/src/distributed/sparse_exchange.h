#pragma once

// Sparse gradients between ranks. Each rank puts its indices and rows into its own slot of an array of zeros, and the
// sum over the ranks fills all slots. So they travel as any other sum does, on every device.
//
// A slot has one size on all ranks, but their shares differ in rows and in lengths. So a step is first traced without
// slots, which shows the sizes that a batch needs. The ranks agree on the largest, and run a trace for those.

#include <lamina/graph/op.h>

#include <optional>

namespace lamina::detail {

class Trace;

/// In the place of a slot's size: the gradient is sent as a dense table.
constexpr int64_t sent_whole = INT64_MAX;

/// How the sizes of a trace's slots follow from the shapes of its inputs.
class SlotRule {
 public:
  bool empty() const { return gradients_.empty(); }
  /// The rows that this rank needs for each large sparse gradient, or `sent_whole` where that takes fewer bytes.
  Ints slots_for(const Tensors& batch) const;

 private:
  friend class SparseExchange;

  struct Gradient {
    Shape table;
    Dim indices;
  };
  /// An op that makes a length on which a number of indices depends.
  struct Maker {
    OpPtr op;
    Specs inputs, outputs;
  };

  Specs inputs_;
  std::vector<Maker> makers_;
  std::vector<Gradient> gradients_;
};

/// The largest of each slot on any rank. All ranks call it before a step whose rule is not empty.
Ints largest_slots(const Ints& own);

/// While it lives, `replica_mean` in the active trace sends large sparse gradients in `slots`, or whole if it has none.
class SparseExchange {
 public:
  explicit SparseExchange(Ints slots);
  ~SparseExchange();
  SparseExchange(const SparseExchange&) = delete;
  SparseExchange& operator=(const SparseExchange&) = delete;

  /// For what has been recorded so far from the trace's `inputs`.
  SlotRule rule(const Tensors& inputs) const;

  /// Records the mean of the ranks' `x` as a sparse tensor. Gives nothing where it is to be sent whole.
  static std::optional<Tensor> mean(const Tensor& x, const Tensor& share);

 private:
  const Trace* trace_;
  SparseExchange* outer_;
  Ints slots_;
  std::vector<SlotRule::Gradient> gradients_;
};

}  // namespace lamina::detail
