#pragma once

#include <array>
#include <unordered_set>

#include "functions/serving/stream_recorder.h"

namespace lamina::detail {

/// The layers that carry what they need of the past themselves: they assign to state that their outputs depend on. Such
/// a layer is taken at its word. Where no rule knows how to stream one of its ops, that op runs on the run's steps as
/// it is.
class OwnState {
 public:
  OwnState() = default;
  explicit OwnState(const Graph& whole);

  bool is_written(const Variable& variable) const { return written_.contains(variable.identity()); }
  /// Whether the op that is being recorded belongs to such a layer itself; and whether to that or to one inside it.
  bool is_current() const;
  bool surrounds() const;

  /// Records the op as it is. An output that has as many steps as the run is a sequence again.
  Tensors as_it_is(StreamRecorder& stream, const OpPtr& op, const Tensors& inputs);
  /// A value that has left such a layer, as steps or as a summary.
  static Tensor handed_over(StreamRecorder& stream, const Tensor& value);

 private:
  std::unordered_set<const VariableState*> written_;
  /// For each such layer, whether its state may be that of a layer inside it, which a call or a branch has hidden.
  std::unordered_map<const Origin*, bool> keepers_;
  /// What the open lengths are in runs of one step and of two.
  std::array<DimBindings, 2> probes_;
};

}  // namespace lamina::detail
