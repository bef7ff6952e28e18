// The product for an instruction that adds a step's four products to an int32. Sums may wrap around on their way, since
// the result is within range.
//
// dot_products.cpp includes this in a namespace for each instruction, after it has defined there
//  - `Sums`, a vector of uint32_t, and `tile_vectors`, how many of them a row keeps in registers;
//  - `add_dots(sums, columns, row)`, where each lane of `row` has the same step;
//  - LAMINA_DOT_TARGET, the attribute that allows the instruction.

inline constexpr int64_t sum_lanes = sizeof(Sums) / sizeof(uint32_t);

template <int Vectors>
LAMINA_DOT_TARGET inline void multiply_tile(const Tiles& tile, const Columns& group, int64_t column, int32_t* to) {
  Sums sums[tile_rows][Vectors];
  const std::byte* steps[Vectors];
#pragma GCC unroll 16
  for (int vector = 0; vector < Vectors; ++vector) {
    const int64_t first = column + vector * sum_lanes;
    steps[vector] = group.from(first / panel_width).first + first % panel_width * step_depth;
#pragma GCC unroll 16
    for (int row = 0; row < tile_rows; ++row)
      sums[row][vector] = Sums{} + static_cast<uint32_t>(tile.head().starts[row]);
  }
  for (int64_t run = 0; run < tile.runs; ++run) {
    for (int64_t step = 0; step < run_steps; ++step) {
      Sums columns[Vectors];
#pragma GCC unroll 16
      for (int vector = 0; vector < Vectors; ++vector)
        std::memcpy(&columns[vector], steps[vector] + (run * run_steps + step) * Columns::step_bytes, sizeof(Sums));
#pragma GCC unroll 16
      for (int row = 0; row < tile_rows; ++row) {
        uint32_t values = 0;
        std::memcpy(&values, tile.run(run)->values[row] + step * step_depth, sizeof(values));
#pragma GCC unroll 16
        for (int vector = 0; vector < Vectors; ++vector)
          sums[row][vector] = add_dots(sums[row][vector], columns[vector], Sums{} + values);
      }
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < tile_rows * Vectors; ++i) {
    const Sums result = sums[i / Vectors][i % Vectors];
    std::memcpy(to + i / Vectors * group_width + column + i % Vectors * sum_lanes, &result, sizeof(Sums));
  }
}

LAMINA_DOT_TARGET inline void multiply(const Tiles& tiles, int64_t count, const Columns& group, int64_t panels,
                                       int32_t* sums, Prefetcher& upcoming) {
  constexpr int64_t width = tile_vectors * sum_lanes, last_vectors = group_width % width / sum_lanes;
  for (int64_t column = 0; column < panels * panel_width; column += width) {
    for (int64_t tile = 0; tile < count; ++tile) {
      upcoming.fetch(fetched_lines * width / panel_width);
      int32_t* const to = sums + tile * tile_rows * group_width;
      if (column + width <= group_width) {
        multiply_tile<tile_vectors>(tiles.from(tile), group, column, to);
      } else if constexpr (last_vectors > 0) {
        multiply_tile<last_vectors>(tiles.from(tile), group, column, to);
      }
    }
  }
}

#undef LAMINA_DOT_TARGET
