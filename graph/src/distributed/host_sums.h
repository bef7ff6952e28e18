#pragma once

// The arithmetic of sums over the ranks, in the host's memory.

#include <lamina/graph/shape.h>

#include <span>

namespace lamina::detail {

/// `to` = `from` * `share`, and zeros for a share of 0, even from NaN.
void copy_weighted(float* to, const float* from, int64_t count, float share);
/// The same for memory that another core reads next.
void publish_weighted(float* to, const float* from, int64_t count, float share);

/// Adds up `count` values of each of `terms`, from `first` on. `sums` may be that part of one of them.
void add_in_order(DType dtype, std::span<std::byte* const> terms, int64_t first, int64_t count, void* sums);
/// `sums` = `own` * `share` + `other`, with the bits that `copy_weighted` and `add_in_order` give. `sums` may be `own`.
void add_weighted(float* sums, const float* own, float share, const float* other, int64_t count);

}  // namespace lamina::detail
