#pragma once

// Lays a directed graph out from top to bottom, in time and space that are nearly linear in its size.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace lamina::detail {

/// In pixels.
struct Box {
  int64_t x = 0, y = 0, width = 0, height = 0;

  int64_t middle() const { return x + width / 2; }
  int64_t bottom() const { return y + height; }
};

/// Boxes stand in rows and columns. Edges bend only between rows, and pass rows only in lanes between the columns, so
/// none crosses a box.
struct GridLayout {
  struct Node {
    int64_t width = 0, height = 0;
    /// Earlier nodes.
    std::vector<size_t> sources = {};
  };
  struct Place {
    Box box = {};
    size_t row = 0;
    /// The lane that its edges to rows beyond the next one share.
    int64_t lane_x = 0;
  };
  struct Row {
    int64_t top = 0, bottom = 0;
  };

  explicit GridLayout(const std::vector<Node>& nodes);

  std::vector<Place> places;
  std::vector<Row> rows;
  int64_t width = 0, height = 0;
};

}  // namespace lamina::detail
