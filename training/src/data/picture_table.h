#pragma once

// Tables with a column that names pictures.

#include "data/samples.h"

namespace lamina::detail {

inline bool gives_pictures(const Source& source) { return !source.images.empty() || !source.image.empty(); }

std::unique_ptr<Samples> open_picture_table(const std::string& path, Encoding encoding, Purpose purpose);
/// Like `open_table`, for a table that is read already.
std::unique_ptr<Samples> samples_of_table(io::Table table, Encoding encoding, Purpose purpose);

/// The shape of a row of each input that is not text: the picture's, and then that of the features.
std::vector<Shape> input_shapes(const Encoding& encoding);
/// Adds the features that stand beside pictures, as the last input.
Dataset with_features(const Dataset& pictures, const Encoding& encoding, const Examples& examples);

}  // namespace lamina::detail
