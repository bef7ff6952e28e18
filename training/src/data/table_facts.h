#pragma once

#include "data/samples.h"

namespace lamina::detail {

/// What the `Samples` of a table also tell a split.
class TableFacts {
 public:
  virtual ~TableFacts() = default;

  /// Whether a column of dates only falls, and none only rises.
  virtual bool is_newest_first() const = 0;
  /// For each of `items`, the place among them of the first of its copies, which may be itself.
  virtual Ints first_copies(const Ints& items) const = 0;
};

}  // namespace lamina::detail
