#pragma once

// The masks that `lamina predict` writes.

#include <lamina/training/sources.h>

namespace lamina::detail {

/// Whether the model has an output for each pixel, and `output` is a folder, has no extension, or names a PNG file.
bool asks_for_masks(const Model& model, const std::string& output);
/// Writes a PNG for each picture of `x`, at that picture's size and with the values of the training masks.
void predict_masks(const Model& model, const std::vector<std::string>& x, const std::string& output,
                   const PredictFileOptions& options);

}  // namespace lamina::detail
