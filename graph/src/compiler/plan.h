#pragma once

#include <lamina/graph/kernel.h>

#include <span>

#include "compiler/accelerator.h"
#include "ir/graph.h"

namespace lamina::detail {

/// A flat list of prepared kernels, and the place of every value. It never changes, so threads can share it.
struct Plan {
  /// Bases are the arena, the inputs, the results and the constants, in this order.
  struct Place {
    size_t base = 0, offset = 0;
  };
  struct Step {
    Kernel kernel;
    /// Its inputs' places begin here in `places`, and its outputs' follow.
    size_t first_place = 0, input_count = 0;
    size_t scratch_offset = 0;
    OpPtr op;
    OriginPtr origin;
    Specs inputs, outputs;
  };

  /// Tells plans apart, also after one has taken the memory of another.
  uint64_t serial = 0;
  std::vector<Step> steps;
  std::vector<Place> places;
  /// The accelerator that holds the values; null for the host.
  Accelerator* accelerator = nullptr;
  std::vector<Buffer> constants;
  Specs results;
  /// Whether any step reads each input.
  std::vector<bool> reads_input;
  /// The arena holds values, scratch and the tables of pointers, which begin at `table_offset` unless the arena is an
  /// accelerator's.
  size_t arena_bytes = 0, table_offset = 0;

  /// Runs the steps. Results overlap neither inputs nor each other. Only the inputs named by `stores` in `make_plan`
  /// are written.
  void run(std::span<void* const> input_data, std::span<void* const> result_data, std::byte* arena) const;
};

/// From now on this thread's plans call `hook` after each kernel; null ends that.
void call_between_kernels(void (*hook)());

/// When a plan on the host saves memory. In a smaller one speed matters, and memory does not.
struct PlanOptions {
  /// Updates come early if the variables that it writes are larger than this together, and so in no cache.
  size_t updates_early_above_bytes = size_t{128} << 20;
  /// Values are computed twice only while more than this is live.
  size_t recomputes_above_bytes = size_t{128} << 20;
};

/// Plans a graph whose shapes are known. Its last outputs, one for each of `stores`, replace the inputs at those
/// positions; the outputs before them are the results.
Plan make_plan(const Graph& graph, const std::vector<size_t>& stores, const std::string& backend,
               const PlanOptions& options = {});

}  // namespace lamina::detail
