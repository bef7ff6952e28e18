#pragma once

// A data-parallel step: each rank runs one replica of it, on its share of the batch.
//
// Every replica's loss stands for the whole batch's, as a mean over its own rows does. The step minimizes their mean,
// weighted by the shares. A replica's gradients are those of its own loss, so `replica_mean` is its own derivative.

#include <lamina/graph/processes.h>

#include <functional>

#include "../ir/context.h"

namespace lamina::detail {

/// While it lives, this thread traces and runs replicas. `share` is this rank's part of the batch's rows. A rank with a
/// share of 0 runs the step on any row, which counts for nothing.
class ReplicaScope {
 public:
  ReplicaScope(Replication replication, double share);

 private:
  ContextScope<Replica, &Context::replica> scope_;
};

/// Scales a sum over the replica's rows up to stand for the whole batch's. Outside a replica it gives `x`.
Tensor per_share(const Tensor& x);
/// The replica's part of a value that counts once for the whole batch. Outside a replica it gives `x`.
Tensor times_share(const Tensor& x);

/// Records `step(batch)`. In a replica, it adds what keeps the variables equal on all ranks, and lets the transfers run
/// beside the other ops. With `has_open_rows`, `step` does not see the number of rows.
void record_step(const Tensors& batch, bool has_open_rows, const std::function<void(const Tensors&)>& step);

struct Traffic {
  int64_t transfers = 0, bytes = 0;
};
/// What this process has given to sums over the ranks so far.
Traffic traffic();

}  // namespace lamina::detail
