#pragma once

#include <optional>

#include "compiler/editor.h"

namespace lamina::cuda {

/// The op in terms of fusible_ops.h, where that suits generated code better than its own decomposition.
std::optional<Tensors> decomposed(const Op& op, const Tensors& inputs);
/// A rule that hands depthwise convolutions to generated code, which can then sum their results as it makes them.
void fuse_depthwise(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cuda
