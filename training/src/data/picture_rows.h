#pragma once

// From picture files to rows of a model's input.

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

/// Gives `examples` its `fill` and `checksum`, for these `items` of `paths`. A refusal of one picture names all of
/// `paths` that cannot be read.
void add_picture_rows(Examples& examples, std::shared_ptr<const Paths> paths, Ints items, const Encoding& encoding);

}  // namespace lamina::detail
