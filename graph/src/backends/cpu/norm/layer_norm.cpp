#include "ops/layer_norm.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/partial_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/norm/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// Each pass covers this many rows, so that none waits for the sums across the lanes of the pass before.
constexpr int64_t block_rows = 4;

/// The means over a row of the terms that `add(index, access, sums)` adds to `Count` sums.
template <size_t Count, class Add>
HWY_INLINE std::array<float, Count> means_of(int64_t columns, const Add& add) {
  // Vectors take turns at several sets of sums: the chains of additions are shorter, and so is the rounding error.
  constexpr int64_t sets = Count > 2 ? 2 : 4;
  Several<Count> sums[sets];
  LAMINA_UNROLL
  for (auto& set : sums) set = several<Count>([](size_t) HWY_ATTR { return zeros(); });
  int64_t first = 0;
  for (; first + sets * lanes <= columns; first += sets * lanes) {
    LAMINA_UNROLL
    for (int64_t set = 0; set < sets; ++set) add(first + set * lanes, Whole{}, sums[set]);
  }
  for_each_vector(columns - first, [&](int64_t i, auto access) HWY_ATTR { add(first + i, access, sums[0]); });
  std::array<float, Count> means;
  LAMINA_UNROLL
  for (size_t i = 0; i < Count; ++i) {
    Floats total = hn::Add(sums[0][i], sums[1][i]);
    if constexpr (sets == 4) total = hn::Add(total, hn::Add(sums[2][i], sums[3][i]));
    means[i] = sum_of_lanes(total) / static_cast<float>(columns);
  }
  return means;
}

/// The mean is kept in two parts, a first estimate and what that misses, so it may dwarf the deviation.
struct RowStatistics {
  HWY_INLINE void estimate_mean(const float* x, int64_t columns) {
    estimate = means_of<1>(columns, [&](int64_t i, auto access, auto& sums)
                                        HWY_ATTR { sums[0] = hn::Add(sums[0], access.load(x + i)); })[0];
  }
  /// Adds the distances from the estimate to the first sum and their squares to the second, and gives them.
  template <class Access, size_t Count>
  HWY_INLINE Floats add_moments(const float* x, Access access, Several<Count>& sums) const {
    const Floats distance = access.pad(hn::Sub(access.load(x), splat(estimate)), zeros());
    sums[0] = hn::Add(sums[0], distance);
    sums[1] = hn::MulAdd(distance, distance, sums[1]);
    return distance;
  }
  template <class Op>
  HWY_INLINE void finish(const Op& op, float mean_distance, float mean_square) {
    if (op.centers) rest = mean_distance;
    // The rest is only a rounding error, so this difference loses nothing that the row's own values still tell.
    const float variance = std::max(mean_square - rest * rest, 0.0F);
    inverse_deviation = 1 / std::sqrt(variance + static_cast<float>(op.epsilon));
  }
  HWY_INLINE Floats normalized(Floats x) const {
    return hn::Mul(hn::Sub(hn::Sub(x, splat(estimate)), splat(rest)), splat(inverse_deviation));
  }

  float estimate = 0, rest = 0, inverse_deviation = 1;
};

HWY_FLATTEN void normalize_rows(const prim::LayerNorm& op, const KernelArgs& args, int64_t columns, int64_t first,
                                int64_t end) {
  const float *gamma = args.in<float>(1), *beta = args.in<float>(2);
  for (; first < end; first += block_rows) {
    const int64_t rows = std::min(block_rows, end - first);
    const float* x = args.in<float>(0) + first * columns;
    float* y = args.out<float>() + first * columns;
    RowStatistics block[block_rows];
    for (int64_t row = 0; op.centers && row < rows; ++row) block[row].estimate_mean(x + row * columns, columns);
    for (int64_t row = 0; row < rows; ++row) {
      const auto means = means_of<2>(columns, [&](int64_t i, auto access, auto& sums) HWY_ATTR {
        block[row].add_moments(x + row * columns + i, access, sums);
      });
      block[row].finish(op, means[0], means[1]);
    }
    for (int64_t row = 0; row < rows; ++row, x += columns, y += columns) {
      const RowStatistics statistics = block[row];
      for_each_vector(columns, [&](int64_t i, auto access) HWY_ATTR {
        const Floats normalized = statistics.normalized(access.load(x + i));
        access.store(hn::MulAdd(normalized, access.load(gamma + i), access.load(beta + i)), y + i);
      });
    }
  }
}

/// Adds these rows' terms to `dgamma` and `dbeta`.
HWY_FLATTEN void differentiate_rows(const prim::LayerNormGrad& op, const KernelArgs& args, int64_t columns,
                                    int64_t first, int64_t end, float* dgamma, float* dbeta) {
  const float* gamma = args.in<float>(1);
  for (; first < end; first += block_rows) {
    const int64_t rows = std::min(block_rows, end - first);
    const float *x = args.in<float>(0) + first * columns, *dy = args.in<float>(2) + first * columns;
    float* dx = args.out<float>() + first * columns;
    RowStatistics block[block_rows];
    float through_mean[block_rows], through_variance[block_rows];
    for (int64_t row = 0; op.centers && row < rows; ++row) block[row].estimate_mean(x + row * columns, columns);
    for (int64_t row = 0; row < rows; ++row) {
      const auto means = means_of<4>(columns, [&](int64_t i, auto access, auto& sums) HWY_ATTR {
        const Floats scaled = hn::Mul(access.load(dy + row * columns + i), access.load(gamma + i));
        sums[2] = hn::Add(sums[2], scaled);
        sums[3] = hn::MulAdd(scaled, block[row].add_moments(x + row * columns + i, access, sums), sums[3]);
      });
      block[row].finish(op, means[0], means[1]);
      through_mean[row] = op.centers ? means[2] : 0;
      through_variance[row] = (means[3] - block[row].rest * through_mean[row]) * block[row].inverse_deviation;
    }
    for_each_vector(columns, [&](int64_t i, auto access) HWY_ATTR {
      const Floats scale = access.load(gamma + i);
      Floats of_gamma = zeros(), of_beta = zeros();
      LAMINA_UNROLL
      for (int64_t row = 0; row < block_rows; ++row) {
        if (row == rows) break;
        const int64_t at = row * columns + i;
        const Floats normalized = block[row].normalized(access.load(x + at)), gradient = access.load(dy + at);
        const Floats direct = hn::Sub(hn::Mul(gradient, scale), splat(through_mean[row]));
        of_gamma = hn::MulAdd(gradient, normalized, of_gamma);
        of_beta = hn::Add(gradient, of_beta);
        access.store(hn::Mul(hn::NegMulAdd(normalized, splat(through_variance[row]), direct),
                             splat(block[row].inverse_deviation)),
                     dx + at);
      }
      access.store(hn::Add(of_gamma, access.load(dgamma + i)), dgamma + i);
      access.store(hn::Add(of_beta, access.load(dbeta + i)), dbeta + i);
    });
  }
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(differentiate_rows);

int64_t row_cycles(int64_t columns) { return 100 + columns; }

Kernel plan_layer_norm(const prim::LayerNorm& op, const KernelRequest& request) {
  const int64_t columns = request.inputs[0].shape.back();
  const Chunks chunks(rows_of(request.inputs[0]), row_cycles(columns));
  const auto normalize = HWY_DYNAMIC_DISPATCH(normalize_rows);
  auto run = [=](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) { normalize(op, args, columns, first, first + count); });
  };
  return {.run = run, .in_place = {{.output = 0, .input = 0}}};
}

Kernel plan_layer_norm_grad(const prim::LayerNormGrad& op, const KernelRequest& request) {
  const int64_t rows = rows_of(request.inputs[0]), columns = request.inputs[0].shape.back();
  // The slices follow from the shape alone, so the sums have the same bits on any number of threads.
  const int64_t slice_rows = even_piece(rows, std::max<int64_t>(32, divide_up(rows, 64)));
  const int64_t slices = std::max<int64_t>(1, divide_up(rows, slice_rows));
  ScratchLayout layout;
  const PartialSums dgammas(slices, columns, layout), dbetas(slices, columns, layout);
  const Schedule schedule(slices, 2 * rows * row_cycles(columns));
  const auto differentiate = HWY_DYNAMIC_DISPATCH(differentiate_rows);
  auto run = [=](const KernelArgs& args) {
    schedule.run([&](int64_t slice, int) {
      float* dgamma = dgammas.term(args.scratch, slice, args.out<float>(1));
      float* dbeta = dbetas.term(args.scratch, slice, args.out<float>(2));
      std::fill_n(dgamma, columns, 0.0F);
      std::fill_n(dbeta, columns, 0.0F);
      differentiate(op, args, columns, slice * slice_rows, std::min(rows, (slice + 1) * slice_rows), dgamma, dbeta);
    });
    dgammas.add_up(args.scratch, args.out<float>(1));
    dbetas.add_up(args.scratch, args.out<float>(2));
  };
  return {.run = run, .scratch_bytes = layout.bytes(), .in_place = {{.output = 0, .input = 2}}};
}

}  // namespace

void add_layer_norm_kernels(KernelTable& table) {
  table.add<prim::LayerNorm>(DType::float32, plan_layer_norm);
  table.add<prim::LayerNormGrad>(DType::float32, plan_layer_norm_grad);
}

}  // namespace lamina::cpu
#endif
