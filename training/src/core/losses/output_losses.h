#pragma once

#include <lamina/training/losses.h>

namespace lamina::detail {

/// The loss of each output. A Trainer has none.
using OutputLosses = std::vector<std::optional<Loss>>;

/// An output without a loss has the default traits.
const Loss::Traits& traits_of(const OutputLosses& losses, size_t output);
/// The length of the last axis, if the targets have one besides their rows.
int64_t target_width(const Tensor& targets);

}  // namespace lamina::detail
