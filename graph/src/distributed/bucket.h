#pragma once

#include <lamina/graph/op.h>

namespace lamina::detail {

/// Records one transfer, which sums values of one type and of known shapes over the ranks.
///
/// `token` is a scalar that passes through each start and finish. So no rewrite can change their order, which must be
/// the same in all ranks' plans, whatever their rows.
class Bucket {
 public:
  /// Records the start of the transfer.
  Bucket(const Tensors& values, Tensor& token);
  /// Records the wait, and gives the sums.
  Tensors finish(Tensor& token) const;

  static Tensor first_token() { return tensor(0, DType::int32); }

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace lamina::detail
