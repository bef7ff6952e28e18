#pragma once

#include "base/whole_numbers.h"
#include "compiler/plan.h"
#include "ir/storage.h"

namespace lamina::detail {

/// One round (iteration) of a loop, planned. Its graph takes the carries first, and gives their next values first.
/// These replace the old ones in place.
class Round {
 public:
  Round(const Graph& graph, const Specs& inputs, size_t carry_count, const std::string& backend);

  /// Where a round's values are. Fill it, and keep it from round to round.
  class Frame {
   public:
    /// `scratch` has `scratch_bytes`.
    Frame(const Round& round, std::byte* scratch);
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    void run() const { round_.plan_.run(inputs, results, arena_); }

    std::span<void*> inputs, results;

   private:
    const Round& round_;
    std::byte* arena_;
    /// The table of pointers, in place of the start of `scratch` where that is on an accelerator.
    std::vector<void*> table_;
  };

  /// The scratch memory that a Frame needs, a multiple of the alignment.
  size_t scratch_bytes() const { return table_bytes_ + aligned(plan_.arena_bytes); }
  bool reads(size_t input) const { return plan_.reads_input[input]; }
  BackendMemory memory() const { return BackendMemory(plan_.accelerator); }

  static size_t aligned(size_t bytes) { return round_up(static_cast<int64_t>(bytes), alignment); }

 private:
  Plan plan_;
  size_t input_count_, table_bytes_;
};

std::vector<size_t> bytes_of_each(const Specs& specs);
inline std::byte* offset_by(void* data, size_t bytes) { return static_cast<std::byte*>(data) + bytes; }

}  // namespace lamina::detail
