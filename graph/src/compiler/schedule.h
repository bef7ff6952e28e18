#pragma once

// A plan before its values have places, and the passes that change its order. They change no result.

#include <lamina/graph/kernel.h>

#include <cstdint>

#include "ir/graph.h"

namespace lamina::detail {

struct Schedule {
  /// Stands for a step where there is none.
  static constexpr size_t never = SIZE_MAX;

  /// A value of the graph, together with its reshapes.
  struct Value {
    Spec spec;
    size_t bytes = spec.bytes();
    /// False for the graph's inputs, outputs and constants, which lie outside the arena.
    bool is_temporary = true;
  };
  struct Step {
    Kernel kernel;
    /// Positions in `values`.
    std::vector<size_t> inputs, outputs;
    OpPtr op;
    OriginPtr origin;
    Specs input_specs, output_specs;
    /// Whether the kernel is another backend's, and so slower than its op's cost says.
    bool is_fallback = false;
  };
  /// The output `next` replaces the input `old`.
  struct Store {
    size_t old, next;
  };

  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<Store> stores;
};

/// For each value, the step that makes it and the steps that read it, in order and each once.
struct ScheduleUses {
  explicit ScheduleUses(const Schedule& schedule)
      : producer(schedule.values.size(), Schedule::never), readers(schedule.values.size()) {
    for (size_t step = 0; step < schedule.steps.size(); ++step) {
      for (const size_t value : schedule.steps[step].outputs) producer[value] = step;
      for (const size_t value : schedule.steps[step].inputs) {
        if (readers[value].empty() || readers[value].back() != step) readers[value].push_back(step);
      }
    }
  }

  std::vector<size_t> producer;
  std::vector<std::vector<size_t>> readers;
};

/// Moves the update of each large variable to the first place where it can run, if all written variables have more than
/// `least_bytes`. A weight's gradient is then still in the cache, and its memory is free early.
void update_early(Schedule& schedule, size_t least_bytes);

using OperationCount = double (*)(const OpPtr& op, const Specs& inputs);
/// Computes cheap values again after the peak of memory, in the place of keeping them, while that peak is above
/// `least_bytes`.
void recompute_cheap_values(Schedule& schedule, OperationCount operations, size_t least_bytes);

}  // namespace lamina::detail
