#pragma once

#include <lamina/graph/op.h>

namespace lamina::detail {

/// Records one transfer, which sums values of one type and of known shapes over the ranks.
///
/// `token` is a scalar that passes through each start and finish. So no rewrite can change their order, which must be
/// the same in all ranks' plans, whatever their rows.
class Bucket {
 public:
  /// Values in the host's memory can be multiplied on their way out, which saves a pass over them.
  struct Weighting {
    /// A float32 scalar. Where it is 0, so are the products, even of NaN.
    Tensor share;
    /// Empty, or for each value whether it is multiplied. Such a value is float32.
    std::vector<bool> applies;
  };

  /// Records the start of the transfer.
  Bucket(const Tensors& values, Tensor& token, const Weighting& weighting = {});
  /// Records the wait, and gives the sums.
  Tensors finish(Tensor& token) const;

  static Tensor first_token() { return tensor(0, DType::int32); }

  struct State;

 private:
  std::shared_ptr<State> state_;
  /// The values and the share, if there is one. The finish reads them again.
  Tensors weighted_inputs_;
};

}  // namespace lamina::detail
