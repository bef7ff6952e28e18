#pragma once

// How the layers for categories find their numbers, and turn them into vectors. It is all written in ops, so that it
// runs on any device.

#include <lamina/layers/layer.h>

#include <string>

namespace lamina::detail {

/// A binary search: for each key, the last place in the sorted `table` whose value is not above it, or else 0. The
/// table's length is a power of 2.
Tensor place_in_table(const Tensor& table, const Tensor& keys);

/// (rows, tokens) -> (rows, width): how often each number occurs, or the sum of its `weights`. A negative number is
/// left out.
Tensor count_numbers(const Tensor& numbers, int64_t width, const Tensor& weights = {});

/// What an `output_mode` other than "int" makes of token numbers, before any weights. A negative number is left out.
Tensor encode_numbers(const Tensor& numbers, const std::string& mode, int64_t width);

void add_discretization_layers(Registry<Layer>& registry);
void add_hashing_layers(Registry<Layer>& registry);

}  // namespace lamina::detail
