#include "backends/cpu/simd/cached_attention.h"

#include <algorithm>
#include <limits>

#include "base/whole_numbers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/cached_attention.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// The keys and values of a block, 32 KiB at a depth of 64, stay in L1 while its scores are worked out.
constexpr int64_t block_keys = 64;
constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

template <int Rows>
class RunningSoftmax {
 public:
  explicit RunningSoftmax(const QueryGroup& group) : group_(group) {
    for (int row = 0; row < Rows; ++row) {
      std::fill_n(group.queries[row].output, group.value_depth, 0.0F);
      largest_[row] = std::numeric_limits<float>::lowest();
    }
  }

  /// Takes `count` keys of a run, from its key `offset` on.
  HWY_INLINE void add(const KeyRun& run, int64_t offset, int64_t count) {
    score(run, offset, count);
    for (int row = 0; row < Rows; ++row) {
      hide(row, run, offset, count);
      weigh(row, count);
    }
    const float* values = run.values + offset * run.value_stride;
    constexpr int width = Rows == 1 ? 8 : Rows == 2 ? 4 : 2;
    int64_t column = 0;
    for (; column + width * lanes <= group_.value_depth; column += width * lanes)
      sum_values<width>(values, run.value_stride, count, column, Whole{});
    for (; column < group_.value_depth; column += lanes)
      sum_values<1>(values, run.value_stride, count, column, WholeOrPart{group_.value_depth - column});
  }

  HWY_INLINE std::array<bool, QueryGroup::max_queries> finish() const {
    std::array<bool, QueryGroup::max_queries> has_seen = {};
    for (int row = 0; row < Rows; ++row) {
      has_seen[row] = totals_[row] != 0;
      float* output = group_.queries[row].output;
      const Floats factor = splat(1 / totals_[row]);
      for_each_vector(group_.value_depth, [&](int64_t i, auto access) HWY_ATTR {
        access.store(has_seen[row] ? hn::Mul(access.load(output + i), factor) : zeros(), output + i);
      });
    }
    return has_seen;
  }

 private:
  HWY_INLINE void score(const KeyRun& run, int64_t offset, int64_t count) {
    constexpr int width = Rows <= 2 ? 4 : 2;
    const int64_t stride = run.key_stride, depth = group_.depth;
    const float* queries[Rows];
    for (int row = 0; row < Rows; ++row) queries[row] = group_.queries[row].query;
    for (int64_t first = 0; first < count; first += width) {
      Floats sums[Rows][width];
      const float* keys[width];
      LAMINA_UNROLL
      for (int i = 0; i < width; ++i) {
        const int64_t key = offset + std::min(first + i, count - 1);
        keys[i] = run.keys + key * stride;
        // The values are read in strips, which the processor does not foresee.
        for (int64_t column = 0; column < group_.value_depth; column += line_floats)
          prefetch(run.values, key * run.value_stride + column);
        LAMINA_UNROLL
        for (int row = 0; row < Rows; ++row) sums[row][i] = zeros();
      }
      for_each_vector(depth, [&](int64_t step, auto access) HWY_ATTR {
        LAMINA_UNROLL
        for (int i = 0; i < width; ++i) {
          const Floats key = access.load(keys[i] + step);
          LAMINA_UNROLL
          for (int row = 0; row < Rows; ++row)
            sums[row][i] = hn::MulAdd(access.load(queries[row] + step), key, sums[row][i]);
        }
      });
      LAMINA_UNROLL
      for (int i = 0; i < Rows * width; ++i)
        scores_[i / width][first + i % width] = sum_of_lanes(sums[i / width][i % width]) * group_.scale;
    }
  }

  /// Also hides the lanes behind the last key.
  HWY_INLINE void hide(int row, const KeyRun& run, int64_t offset, int64_t count) {
    const CachedQuery& query = group_.queries[row];
    float* scores = scores_[row];
    const int64_t position = run.first + offset;
    std::fill(scores, scores + std::clamp<int64_t>(query.first - position, 0, count), minus_infinity);
    std::fill(scores + std::clamp<int64_t>(query.end - position, 0, count), scores + round_up(count, lanes),
              minus_infinity);
    if (run.mask == nullptr) return;
    const bool* mask = run.mask + query.mask_head * run.mask_head_stride + offset * run.mask_stride;
    for (int64_t key = 0; key < count; ++key) {
      if (!mask[key * run.mask_stride]) scores[key] = minus_infinity;
    }
  }

  /// Turns scores into weights, on the scale of the largest so far. A NaN that the maximum drops still reaches the sum.
  HWY_INLINE void weigh(int row, int64_t count) {
    float* scores = scores_[row];
    Floats most = splat(largest_[row]), total = zeros();
    for (int64_t key = 0; key < count; key += lanes) most = hn::Max(most, Whole::load(scores + key));
    most = hn::MaxOfLanes(float_tag, most);
    for (int64_t key = 0; key < count; key += lanes) {
      const Floats weights = exp2_at_most_0(hn::Sub(Whole::load(scores + key), most));
      Whole::store(weights, scores + key);
      total = hn::Add(total, weights);
    }
    fading_[row] = hn::GetLane(exp2_at_most_0(hn::Sub(splat(largest_[row]), most)));
    totals_[row] = totals_[row] * fading_[row] + sum_of_lanes(total);
    largest_[row] = hn::GetLane(most);
  }

  template <int Width, class Access>
  HWY_INLINE void sum_values(const float* values, int64_t stride, int64_t count, int64_t column, Access access) {
    Floats sums[Rows][Width];
    const auto output = [&](int i) { return group_.queries[i / Width].output + column + i % Width * lanes; };
    LAMINA_UNROLL
    for (int i = 0; i < Rows * Width; ++i)
      sums[i / Width][i % Width] = hn::Mul(access.load(output(i)), splat(fading_[i / Width]));
    for (int64_t key = 0; key < count; ++key) {
      LAMINA_UNROLL
      for (int i = 0; i < Width; ++i) {
        const Floats value = access.load(values + key * stride + column + i * lanes);
        LAMINA_UNROLL
        for (int row = 0; row < Rows; ++row) sums[row][i] = hn::MulAdd(splat(scores_[row][key]), value, sums[row][i]);
      }
    }
    LAMINA_UNROLL
    for (int i = 0; i < Rows * Width; ++i) access.store(sums[i / Width][i % Width], output(i));
  }

  const QueryGroup& group_;
  alignas(64) float scores_[Rows][block_keys] = {};
  /// `fading_` is what the latest block has multiplied the earlier weights by.
  float largest_[Rows] = {}, totals_[Rows] = {}, fading_[Rows] = {};
};

template <int Rows>
HWY_FLATTEN std::array<bool, QueryGroup::max_queries> attend_rows(const QueryGroup& group) {
  RunningSoftmax<Rows> softmax(group);
  for (const KeyRun& run : group.runs) {
    for (int64_t offset = 0; offset < run.count; offset += block_keys)
      softmax.add(run, offset, std::min(block_keys, run.count - offset));
  }
  return softmax.finish();
}

std::array<bool, QueryGroup::max_queries> attend_any_rows(const QueryGroup& group) {
  static constexpr std::array by_rows{attend_rows<1>, attend_rows<2>, attend_rows<3>,
                                      attend_rows<QueryGroup::max_queries>};
  return by_rows[group.queries.size() - 1](group);
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(attend_any_rows);
std::array<bool, QueryGroup::max_queries> attend_to_runs(const QueryGroup& group) {
  return HWY_DYNAMIC_DISPATCH(attend_any_rows)(group);
}

}  // namespace lamina::cpu
#endif
