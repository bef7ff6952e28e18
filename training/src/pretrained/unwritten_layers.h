#pragma once

#include "pretrained/new_head.h"

namespace lamina::detail {

/// Refuses a model whose result a folder with its pretrained layers and its `head` would not give. `published` is the
/// checkpoint's own model. `has_class` says that a class of Transformers takes the head in.
void require_same_result(const Model& model, const Model& published, const std::optional<NewHead>& head,
                         bool has_class);

}  // namespace lamina::detail
