#pragma once

// Exact products of int8 matrices, in the layouts that all instruction sets share. A *step* is four values of the
// depth, which one instruction sums, and a *run* is eight steps.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/simd/prefetcher.h"
#include "base/whole_numbers.h"

namespace lamina::cpu::int8 {

inline constexpr int64_t step_depth = 4, run_steps = 8, run_depth = step_depth * run_steps;
inline constexpr int64_t tile_rows = 4, panel_width = 16, group_panels = 4, group_width = group_panels * panel_width;

/// A line's size in the first half of a run, in the second and in all of it. Only avx2.cpp reads and writes these.
struct alignas(16) RunSizes {
  uint32_t of[3];
};

/// A run of a tile's rows. Past the matrix they hold zeros.
struct alignas(64) TileRun {
  int8_t values[tile_rows][run_depth];
  /// As in RunSizes, for each row. Only avx2.cpp reads and writes these.
  uint32_t offsets[3][tile_rows];
  RunSizes sizes;
};

/// A value that avx2.cpp has taken out of a tile, as a step whose other values are 0.
struct Spill {
  uint32_t values;
  uint16_t step, row;
};
/// More would take longer than widening the run at each step.
inline constexpr int64_t most_spills_per_run = 12;

struct alignas(64) TileHead {
  /// What each row's sums start from. It cancels the offset of the panels.
  int32_t starts[tile_rows];
  int32_t spills;
};

/// Packed tiles, one after the other. Each has its head, its runs, and room for its spills.
struct Tiles {
  std::byte* first;
  int64_t runs;

  int64_t tile_bytes() const {
    return round_up(sizeof(TileHead) + runs * (sizeof(TileRun) + most_spills_per_run * sizeof(Spill)), 64);
  }
  Tiles from(int64_t tile) const { return {first + tile * tile_bytes(), runs}; }
  TileHead& head() const { return *reinterpret_cast<TileHead*>(first); }
  TileRun* run(int64_t index) const { return reinterpret_cast<TileRun*>(first + sizeof(TileHead)) + index; }
  Spill* spills() const { return reinterpret_cast<Spill*>(run(runs)); }
};

/// Packed panels, one after the other. Each has its steps, with the columns side by side, and then its runs' sizes.
struct Columns {
  static constexpr int64_t step_bytes = panel_width * step_depth, run_bytes = run_steps * step_bytes;

  std::byte* first;
  int64_t runs;

  int64_t panel_bytes() const { return round_up(runs * (run_bytes + sizeof(RunSizes)), 64); }
  Columns from(int64_t panel) const { return {first + panel * panel_bytes(), runs}; }
  RunSizes* sizes() const { return reinterpret_cast<RunSizes*>(first + runs * run_bytes); }
};

/// As many as a tile of a panel has in the result and its addend.
inline constexpr int64_t fetched_lines = 2 * tile_rows;

/// One instruction set's product.
struct Method {
  const char* name;
  /// x86 multiplies unsigned bytes with signed ones, so its panels hold each value plus 128.
  bool offsets_columns;
  /// Fills in what a tile has beside its values.
  void (*prepare_tile)(const Tiles& tile);
  /// The same for a panel; may be null.
  void (*prepare_panel)(const Columns& panel);
  /// Writes the sums of `count` tiles with a group of panels, in rows of `group_width`. Panels from `panels` on may be
  /// left out. Each tile of a panel fetches `fetched_lines` of what is upcoming.
  void (*multiply)(const Tiles& tiles, int64_t count, const Columns& group, int64_t panels, int32_t* sums,
                   Prefetcher& upcoming);
};

/// Only x86 has it.
extern const Method avx2_method;

/// The methods that this processor has, the fastest first.
std::vector<const Method*> usable_methods();

/// Packs dense rows, of which no value is -128.
void pack_tiles(const Method& method, const int8_t* a, int64_t rows, int64_t depth, const Tiles& tiles);

/// A dense matrix of `depth` rows and `columns` columns, or the other way around if it is transposed.
struct Weights {
  const int8_t* values;
  int64_t depth, columns;
  bool is_transposed;
};
/// Packs a whole group of panels, from this column on. Past the matrix they hold zeros.
void pack_group(const Method& method, const Weights& b, int64_t column, const Columns& group);

/// A `prepare_tile` for a method whose panels have an offset, and one for a method without.
void start_from_offset(const Tiles& tile);
void start_from_zero(const Tiles& tile);

}  // namespace lamina::cpu::int8
