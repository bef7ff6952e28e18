#include "report/grid_layout.h"

#include <algorithm>
#include <map>
#include <set>

namespace lamina::detail {
namespace {

using GridNode = GridLayout::Node;
using Numbers = std::vector<size_t>;

constexpr int64_t row_gap = 26, column_gap = 16, lane_gap = 10;

/// A node stands just below its lowest source, and one without sources just above its first reader.
Numbers rows_of(const std::vector<GridNode>& nodes) {
  Numbers rows(nodes.size(), 0), first_readers(nodes.size(), SIZE_MAX);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const size_t source : nodes[i].sources) rows[i] = std::max(rows[i], rows[source] + 1);
    for (const size_t source : nodes[i].sources) first_readers[source] = std::min(first_readers[source], rows[i]);
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].sources.empty() && first_readers[i] != SIZE_MAX) rows[i] = first_readers[i] - 1;
  }
  return rows;
}

/// Each node wants the column of its leftmost source, and moves right as far as it must.
Numbers columns_of(const std::vector<GridNode>& nodes, const std::vector<Numbers>& by_row) {
  Numbers columns(nodes.size(), SIZE_MAX);
  for (Numbers row : by_row) {
    for (const size_t i : row) {
      for (const size_t source : nodes[i].sources) columns[i] = std::min(columns[i], columns[source]);
    }
    std::ranges::stable_sort(row, {}, [&](size_t i) { return columns[i]; });
    size_t next = 0;
    for (const size_t i : row) {
      columns[i] = nodes[i].sources.empty() ? next : std::max(next, columns[i]);
      next = columns[i] + 1;
    }
  }
  return columns;
}

/// The lanes to the right of one column.
class Gutter {
 public:
  /// The nearest lane that is free from the row `first` to just before `end`. Calls must come in the order of `first`.
  size_t take(size_t first, size_t end) {
    for (auto lane = taken_.begin(); lane != taken_.end() && lane->first < first; lane = taken_.erase(lane))
      free_.insert(lane->second);
    const size_t lane = free_.empty() ? count_++ : free_.extract(free_.begin()).value();
    taken_.emplace(end, lane);
    return lane;
  }
  int64_t width() const { return static_cast<int64_t>(count_) * lane_gap; }

 private:
  /// By the row at which they end.
  std::multimap<size_t, size_t> taken_;
  std::set<size_t> free_;
  size_t count_ = 0;
};

struct Column {
  int64_t x = 0, width = 0;
  Gutter gutter = {};
};

}  // namespace

GridLayout::GridLayout(const std::vector<GridNode>& nodes) : places(nodes.size()) {
  if (nodes.empty()) return;
  const Numbers node_rows = rows_of(nodes);
  std::vector<Numbers> by_row(std::ranges::max(node_rows) + 1);
  Numbers last_readers(nodes.size(), 0), lanes(nodes.size(), 0);
  for (size_t i = 0; i < nodes.size(); ++i) {
    by_row[node_rows[i]].push_back(i);
    for (const size_t source : nodes[i].sources) last_readers[source] = std::max(last_readers[source], node_rows[i]);
  }

  const Numbers node_columns = columns_of(nodes, by_row);
  std::vector<Column> columns(std::ranges::max(node_columns) + 1);
  for (size_t row = 0; row < by_row.size(); ++row) {
    const int64_t top = row == 0 ? 0 : height + row_gap;
    for (const size_t i : by_row[row]) {
      Column& column = columns[node_columns[i]];
      column.width = std::max(column.width, nodes[i].width);
      if (last_readers[i] > row + 1) lanes[i] = column.gutter.take(row + 1, last_readers[i]);
      places[i] = {.box = {.y = top, .width = nodes[i].width, .height = nodes[i].height}, .row = row};
      height = std::max(height, places[i].box.bottom());
    }
    rows.push_back({top, height});
  }

  for (Column& column : columns) {
    column.x = width == 0 ? 0 : width + column_gap;
    width = column.x + column.width + column.gutter.width();
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Column& column = columns[node_columns[i]];
    places[i].box.x = column.x + column.width / 2 - nodes[i].width / 2;
    places[i].lane_x = column.x + column.width + static_cast<int64_t>(lanes[i] + 1) * lane_gap;
  }
}

}  // namespace lamina::detail
