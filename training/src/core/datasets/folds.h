#pragma once

namespace lamina::detail {

/// One of the parts into which cross-validation deals the rows.
struct Fold {
  int index, count;
};

}  // namespace lamina::detail
