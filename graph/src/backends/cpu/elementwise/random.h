#pragma once

#include <cstdint>
#include <span>

namespace lamina::cpu {

/// Dropout on the `count` elements of an array from the index `first` on, at which `x` and `y` point.
void drop_out(const int64_t* key, int64_t first, int64_t count, double rate, const float* x, float* y);

/// Replaces each number of one of Philox's groups of 64 elements by a word. Its bit i is set if Dropout with this key
/// and rate keeps the group's element i.
void draw_kept_bits(const int64_t* key, double rate, std::span<uint64_t> groups);

}  // namespace lamina::cpu
