#include "distributed/replicas.h"

#include "distributed/combine.h"
#include "distributed/mirror.h"
#include "distributed/overlap.h"
#include "distributed/sparse_exchange.h"
#include "functions/bodies/call.h"

namespace lamina {
namespace {

/// The share is a variable, so that one plan serves all shares. Only one thread at a time works with the other ranks.
const Variable& share_variable() {
  static const auto* const share = new Variable(
      tensor(1), {.name = "share_of_batch", .role = Role::carried_state, .container = "lamina's replicas"});
  return *share;
}

Tensor share_like(const Tensor& x) {
  return ops::cast(share_variable(), is_floating(x.dtype()) ? x.dtype() : DType::float32);
}

}  // namespace

Tensor replica_mean(const Tensor& x) {
  if (!detail::is_in_replica()) return x;
  require(is_floating(x.dtype()), "replica_mean needs floats, got {}.", x.dtype());
  const Tensor share = share_variable();
  if (const std::optional<Tensor> sparse = detail::SparseExchange::mean(x, share)) return *sparse;
  return record(prim::Combine{}, {x, share});
}

namespace detail {

ReplicaScope::ReplicaScope(Replication replication, double share)
    : scope_({replication, replication != Replication::none ? process_rank() : 0}) {
  if (static double assigned = -1; replication != Replication::none && share != assigned) {
    share_variable().assign(share);
    assigned = share;
  }
}

Tensor per_share(const Tensor& x) { return is_in_replica() ? x / share_like(x) : x; }
Tensor times_share(const Tensor& x) { return is_in_replica() ? x * share_like(x) : x; }

void record_step(const Tensors& batch, bool has_open_rows, const std::function<void(const Tensors&)>& step) {
  if (!is_in_replica()) return step(batch);
  // All ranks then record one graph, in which the number of rows is a value that differs.
  Shape rows = {unknown};
  name_unknown_dims(rows);
  Specs specs = specs_of(batch);
  for (Spec& spec : specs) {
    if (has_open_rows) spec.shape.at(0) = rows[0];
  }
  Traced traced = trace_body(specs, [&](const Tensors& inputs) {
    step(inputs);
    return Tensors();
  });
  traced.graph.inputs = joined(traced.graph.inputs, traced.captures);
  Program program = functionalize(mirrored(traced.graph, batch.size(), share_variable()));
  program.graph = with_overlapped_transfers(program.graph);
  const auto body = std::make_shared<Body>("replica", Body::Kind::part, std::move(program));
  body->captures = traced.captures;
  call_body(body, batch);
}

}  // namespace detail
}  // namespace lamina
