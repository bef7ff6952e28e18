#pragma once

// Keras and lamina 0.1.0 leave a picture's alpha out and cut 16 bits to 8. Weights from them must see pictures so, also
// in a model that has no encoding, or that is made of theirs. A file says when its weights need no such reading.

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include "core/base/restoration.h"

namespace lamina::detail {

/// The `pictures_as_shown` of the model's encoding, or of the one that it is to get.
bool sees_pictures_as_shown(const Model& model);

void write_picture_reading(const Model& model, io::ModelFile& file);
/// For a model that gets weights from `file`.
void add_picture_reading(Restoration& restoration, const Model& model, const io::ModelFile& file);

}  // namespace lamina::detail
