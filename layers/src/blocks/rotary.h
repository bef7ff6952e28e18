#pragma once

// Rotary positions (RoPE), in Keras's ops. A feature of the first half and its match in the second are one pair.

#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// The angle by which each pair of a head's `depth` features turns from one step to the next.
std::vector<float> rotary_frequencies(int64_t depth, double max_wavelength);

/// The factors of a feature itself and of its partner, for each step.
struct RotaryTables {
  Tensor cos, sin;
};
/// `positions` is (batch, steps). The tables broadcast to tensors of this `rank` and `dtype`.
RotaryTables rotary_tables(const Tensor& positions, const std::vector<float>& frequencies, int rank, DType dtype,
                           const std::string& name);

Tensor rotated(const Tensor& x, const RotaryTables& tables, const std::string& name);

}  // namespace lamina::detail
