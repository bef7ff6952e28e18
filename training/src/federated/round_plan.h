#pragma once

#include <lamina/federated/computation.h>

#include "core/model/model_state.h"
#include "federated/client_states.h"

namespace lamina::detail {

/// What a round does with each variable of a training step. It follows from the model, so it is the same on all ranks.
///
/// A client is given `<<seed, sent>, kept>`, and answers with `<averaged, summed, <kept, from_first, loss>>`.
struct RoundPlan {
  RoundPlan(const Model& model, const ConcreteFunction& step, const ClientStates& states);

  // Where a client's copy starts. Each variable is in one of these.
  /// From the server's values. Random state is then seeded for the round and the client.
  Variables sent;
  /// From its own last values.
  Variables kept;
  /// From these values, in every round: the optimizer's state and the metrics.
  std::vector<std::pair<Variable, Tensor>> fresh;

  // What the server takes from the clients' copies.
  /// Their mean, weighted by rows.
  Variables averaged;
  /// It adds up what they have changed.
  Variables summed;
  /// These take the values of the round's first client.
  Variables from_first;
  /// The running sum of the loss, which tells whether a client has diverged.
  Variable loss;

  /// All that the step uses, and those that it writes.
  Variables used, written;
  /// The one that the step was traced in.
  std::string container;

  /// Batches of another shape have a trace of their own. Refuses one that has other variables.
  void require_covers(const ConcreteFunction& step) const;

  federated::Type client_type() const;
  /// From `<<seed, sent>@server, {kept}@clients, {rows}@clients>` to the answers, with the first two parts combined.
  federated::Computation round() const;
};

inline constexpr auto client_function_name = "train";

/// Whole numbers are averaged as float64, which is also the type of all sums.
inline DType averaged_dtype(const Variable& variable) {
  return is_floating(variable.dtype()) ? arithmetic_type(variable.dtype()) : DType::float64;
}

}  // namespace lamina::detail
