#pragma once

// Which columns of a table tell about its target, and at which values. Small boosted trees find that out, and are then
// thrown away.

#include <cstdint>
#include <vector>

namespace lamina::detail {

/// A column whose values are numbered from 0.
struct LevelColumn {
  /// One for each row.
  std::vector<uint16_t> levels;
  size_t level_count = 0;
  /// Whether the levels are those of a number, and not categories.
  bool is_ordered = false;
};

/// For each column and level, how much the splits just above that level lower the squared error of the targets. Each
/// tree chooses its splits on half of the rows and measures them on the other half, so a column of noise gains about 0,
/// however many levels it has. `targets` has the same number of values for each row. The result depends on nothing
/// else.
std::vector<std::vector<double>> split_gains(const std::vector<LevelColumn>& columns, std::vector<float> targets);

}  // namespace lamina::detail
