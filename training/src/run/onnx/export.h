#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// Writes the model for inference, with its table's encoding in the graph. docs/reference/onnx.md describes the file.
void write_onnx(const Model& model, const std::string& path);

}  // namespace lamina::detail
