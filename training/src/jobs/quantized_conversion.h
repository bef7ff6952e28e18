#pragma once

#include <lamina/training/convert.h>
#include <lamina/training/model.h>

namespace lamina::detail {

/// Quantizes the model, and reports all but the size of the file `to`, which is yet to be written.
Conversion quantize_and_compare(const Model& model, const std::string& from, const std::string& to,
                                const ConvertOptions& options);

}  // namespace lamina::detail
