#pragma once

// From picture files to rows of a model's input.

#include <lamina/io/internal/pictures.h>

#include <filesystem>

#include "data/samples.h"

namespace lamina::detail {

/// Past this, pictures are decoded when a batch needs them.
inline constexpr uint64_t most_held_picture_bytes = uint64_t{2} << 30;

using Paths = std::vector<std::filesystem::path>;

/// Whether a new encoding for so many pictures rounds their pixels, so that they can be held as bytes. A small
/// set gains nothing by that, and keeps the values that Keras's resizing gives.
bool is_worth_rounding(int64_t pictures, const Shape& shape);

/// Writes the row for one picture's bytes.
void encode_picture(std::string_view bytes, const Encoding& encoding, float* values);

/// Calls `read` for 0 to `count` - 1, and gives the message of each refusal.
std::vector<std::string> failures_of(int64_t count, const std::function<void(int64_t)>& read);
/// A refusal names all bad files, or a user would have to start the command again for each.
void require_all_readable(const char* files, const std::vector<std::string>& failures);

/// Refuses the picture of an item if it does not suit its target.
using PictureCheck = std::function<void(int64_t item, const io::Picture& picture)>;
/// Gives `examples` its `fill` and `checksum`, for these `items` of `paths`. A refusal of one picture names all of
/// `paths` that cannot be read, apart from empty ones.
void add_picture_rows(Examples& examples, std::shared_ptr<const Paths> paths, Ints items, const Encoding& encoding,
                      PictureCheck check = {});

}  // namespace lamina::detail
