#pragma once

#include <cstdint>
#include <span>

namespace lamina::cpu {

/// Dropout on the `count` elements of an array from the index `first` on, at which `x` and `y` point.
void drop_out(const int64_t* key, int64_t first, int64_t count, double rate, const float* x, float* y);

/// Writes a word for each of Philox's groups of 64 elements, from `first_group` on. Its bit i is set if Dropout with
/// this key and rate keeps the group's element i.
void draw_kept_bits(const int64_t* key, double rate, int64_t first_group, std::span<uint64_t> bits);

}  // namespace lamina::cpu
