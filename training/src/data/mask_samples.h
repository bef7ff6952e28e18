#pragma once

// Pictures whose targets are masks.

#include "data/samples.h"

namespace lamina::detail {

/// Pairs the pictures in `path` with the masks of the encoding's source. It reads no file yet.
std::unique_ptr<Samples> open_masked_pictures(const std::string& path, Encoding encoding, Purpose purpose);

/// Refuses a model that has no output with the classes of each pixel.
void require_output_for_masks(const Model& model, const Encoding& encoding);
/// Adds the masks to a dataset of inputs, in the form that the model's loss takes. Pixels without a class get the
/// sample weight 0.
Dataset with_masks(const Dataset& inputs, const Model& model, const Encoding& encoding,
                   const std::shared_ptr<const MaskRows>& masks);

}  // namespace lamina::detail
