#pragma once

// Finding the files that belong together: a picture's mask, and the picture that a table names.

#include <lamina/io/internal/tables.h>

#include "data/picture_rows.h"

namespace lamina::detail {

/// The files of the same place belong together.
struct MaskPairs {
  Paths pictures, masks;
};
/// Pairs files by their stems, less a tag such as `_mask`. Refuses a picture that has no mask, or more than one.
MaskPairs pair_with_masks(const std::string& pictures, const std::string& masks, std::vector<std::string>& notes);

/// The file that each of these rows names in the column, relative to the table's folder; the other rows get an empty
/// path. Refuses all the names without a file at once.
Paths pictures_named(const io::Table& table, size_t column, const Ints& rows);
/// Whether the column's first cells are the paths of pictures that exist.
bool names_pictures(const io::Table& table, size_t column);

/// The fingerprints of these items.
std::vector<uint32_t> file_checksums(const Paths& paths, const Ints& items);

}  // namespace lamina::detail
