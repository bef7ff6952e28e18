#pragma once

#include <lamina/training/model.h>

#include <map>

namespace lamina::detail {

/// What the callers of an ONNX file need in order to make its inputs and to read its outputs.
std::map<std::string, std::string> onnx_metadata(const Model& model);

}  // namespace lamina::detail
