#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// Writes the pretrained model within `model`, with today's weights, in the hub's layout. New layers go with it where
/// they are the head of one of Transformers' classes. A warning names those that do not.
void write_published_model(const Model& model, const std::string& folder, bool force);

}  // namespace lamina::detail
