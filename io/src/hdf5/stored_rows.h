#pragma once

#include <functional>
#include <set>
#include <string>

#include "containers/elements.h"

namespace lamina::io {

/// Copies the elements of `count` rows from `first` on, unconverted. Any thread may call it.
using RowReader = std::function<void(int64_t first, int64_t count, std::byte* destination)>;

/// The rows of an HDF5 dataset. They keep their file open, and hold the HDF5 lock only while they are read.
struct StoredRows {
  ArrayLayout layout;
  RowReader read;
  /// Where the elements begin, if the file holds them in one piece, just as `read` gives them.
  std::optional<uint64_t> offset = {};
  /// To read one row costs as much as to read this many.
  int64_t rows_together = 1;
  /// The files that hold the values.
  std::set<std::string> files = {};
};

}  // namespace lamina::io
