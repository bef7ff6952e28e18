#include <algorithm>
#include <cstring>

#include "backends/cpu/int8/gemm.h"

namespace lamina::cpu::int8 {
namespace {

using Bytes = uint8_t __attribute__((vector_size(16)));
using Pairs = uint16_t __attribute__((vector_size(16)));
using Quads = uint32_t __attribute__((vector_size(16)));

/// Loads 16 values of a row, with zeros past the matrix.
Bytes load_line(const int8_t* values, int64_t height, int64_t width, int64_t row, int64_t column) {
  Bytes line = {};
  if (row >= height || column >= width) return line;
  if (const int8_t* from = values + row * width + column; column + 16 <= width) {
    std::memcpy(&line, from, 16);
  } else {
    std::memcpy(&line, from, width - column);
  }
  return line;
}

template <class Vector>
void store_line(Vector values, uint8_t offset, std::byte* to) {
  const Bytes moved = reinterpret_cast<Bytes>(values) ^ offset;
  std::memcpy(to, &moved, sizeof(moved));
}

/// Four rows of 16 columns become one step of a panel.
void pack_step(const Weights& b, int64_t row, int64_t column, uint8_t offset, std::byte* to) {
  const auto line = [&](int i) { return load_line(b.values, b.depth, b.columns, row + i, column); };
  const Bytes rows[] = {line(0), line(1), line(2), line(3)};
  const auto lower = [](Bytes x, Bytes y) {
    return reinterpret_cast<Pairs>(
        __builtin_shufflevector(x, y, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
  };
  const auto upper = [](Bytes x, Bytes y) {
    return reinterpret_cast<Pairs>(
        __builtin_shufflevector(x, y, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31));
  };
  const auto store = [&](Pairs x, Pairs y, std::byte* half) {
    store_line(__builtin_shufflevector(x, y, 0, 8, 1, 9, 2, 10, 3, 11), offset, half);
    store_line(__builtin_shufflevector(x, y, 4, 12, 5, 13, 6, 14, 7, 15), offset, half + 16);
  };
  store(lower(rows[0], rows[1]), lower(rows[2], rows[3]), to);
  store(upper(rows[0], rows[1]), upper(rows[2], rows[3]), to + 32);
}

/// Four contiguous columns of 16 values become their part of four steps.
void pack_transposed_steps(const Weights& b, int64_t row, int64_t column, uint8_t offset, std::byte* to) {
  const auto line = [&](int i) {
    return reinterpret_cast<Quads>(load_line(b.values, b.columns, b.depth, column + i, row));
  };
  const Quads columns[] = {line(0), line(1), line(2), line(3)};
  const auto lower = [](Quads x, Quads y) { return __builtin_shufflevector(x, y, 0, 4, 1, 5); };
  const auto upper = [](Quads x, Quads y) { return __builtin_shufflevector(x, y, 2, 6, 3, 7); };
  const auto store = [&](Quads x, Quads y, std::byte* step) {
    store_line(lower(x, y), offset, step);
    store_line(upper(x, y), offset, step + Columns::step_bytes);
  };
  store(lower(columns[0], columns[2]), lower(columns[1], columns[3]), to);
  store(upper(columns[0], columns[2]), upper(columns[1], columns[3]), to + 2 * Columns::step_bytes);
}

}  // namespace

void pack_tiles(const Method& method, const int8_t* a, int64_t rows, int64_t depth, const Tiles& tiles) {
  for (int64_t first = 0; first < rows; first += tile_rows) {
    const Tiles tile = tiles.from(first / tile_rows);
    for (int64_t row = 0; row < tile_rows; ++row) {
      const int64_t whole_runs = first + row < rows ? depth / run_depth : 0;
      int64_t run = 0;
      for (; run < whole_runs; ++run)
        std::memcpy(tile.run(run)->values[row], a + (first + row) * depth + run * run_depth, run_depth);
      for (; run < tile.runs; ++run) {
        for (const int64_t half : {0, 16}) {
          const Bytes line = load_line(a, rows, depth, first + row, run * run_depth + half);
          std::memcpy(tile.run(run)->values[row] + half, &line, sizeof(line));
        }
      }
    }
    method.prepare_tile(tile);
  }
}

[[gnu::flatten]] void pack_group(const Method& method, const Weights& weights, int64_t column, const Columns& group) {
  const Weights b = weights;
  const uint8_t offset = method.offsets_columns ? 128 : 0;
  const int64_t depth = group.runs * run_depth, panel_bytes = group.panel_bytes();
  const auto place = [first = group.first, panel_bytes](int64_t row, int64_t within) {
    return first + within / panel_width * panel_bytes + row * panel_width + within % panel_width * step_depth;
  };
  if (b.is_transposed) {
    for (int64_t within = 0; within < group_width; within += 4) {
      for (int64_t row = 0; row < depth; row += 16)
        pack_transposed_steps(b, row, column + within, offset, place(row, within));
    }
  } else {
    for (int64_t row = 0; row < depth; row += step_depth) {
      // The processor does not foresee so long a stride.
      for (int64_t ahead = row + 32; ahead < std::min(row + 32 + step_depth, b.depth); ++ahead)
        __builtin_prefetch(b.values + ahead * b.columns + std::min(column + group_width, b.columns) - 1);
      for (int64_t within = 0; within < group_width; within += panel_width)
        pack_step(b, row, column + within, offset, place(row, within));
    }
  }
  for (int64_t panel = 0; method.prepare_panel != nullptr && panel < group_panels; ++panel)
    method.prepare_panel(group.from(panel));
}

void start_from_offset(const Tiles& tile) {
  for (int64_t row = 0; row < tile_rows; ++row) {
    int32_t sums[run_depth] = {}, sum = 0;
    for (int64_t run = 0; run < tile.runs; ++run) {
      for (int64_t i = 0; i < run_depth; ++i) sums[i] += tile.run(run)->values[row][i];
    }
    for (const int32_t part : sums) sum += part;
    tile.head().starts[row] = -128 * sum;
  }
}

void start_from_zero(const Tiles& tile) { tile.head() = {}; }

}  // namespace lamina::cpu::int8
