#pragma once

// Running a finished graph on the caller's memory.

#include <lamina/graph/variable.h>

#include <optional>
#include <span>

#include "../../ir/graph.h"

namespace lamina::detail {

/// A graph whose read-only variables have become constants, with all that follows from them computed once. Its plans,
/// one for each set of input shapes, share those constants. Any number of threads may use it.
class FrozenGraph {
 public:
  explicit FrozenGraph(const Graph& graph);

  const Graph& graph() const;
  /// The values, when it was frozen, of the variables that it writes.
  const Tensors& first_state() const;
  /// For each of those that is a cache of attention, the place of the one that counts its steps.
  using Counters = std::vector<std::optional<size_t>>;
  const Counters& cache_counters() const;

  /// The graph for one set of input shapes.
  class Planned {
   public:
    virtual ~Planned() = default;
    virtual const Specs& outputs() const = 0;
    /// `inputs` ends with the state, which is changed in place. Allocates nothing, once the thread has run a plan as
    /// large.
    virtual void run(std::span<void* const> inputs, std::span<void* const> outputs) const = 0;
  };
  /// Allocates nothing for shapes that it has seen.
  std::shared_ptr<const Planned> planned(std::span<const Shape> inputs) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// One caller's values of the variables that a frozen graph writes. Neither making nor resetting it touches attention's
/// caches, whose memory is taken as they fill.
class CarriedState {
 public:
  explicit CarriedState(const FrozenGraph& graph);

  const std::vector<void*>& values() const { return values_; }
  void reset();
  /// Runs a plan whose `inputs` end with `values`. If that fails, the state is as it was.
  void run(const FrozenGraph::Planned& planned, std::span<void* const> inputs, std::span<void* const> outputs);

 private:
  /// A variable that is no cache.
  struct Kept {
    Tensor first, now, before_run;
  };

  std::vector<Kept> kept_;
  Tensors caches_;
  std::vector<void*> values_;
};

}  // namespace lamina::detail
