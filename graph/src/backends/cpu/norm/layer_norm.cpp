#include "ops/layer_norm.h"

#include <cmath>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/partial_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/norm/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// The mean of `term(index, access)` over a row.
template <class Term>
HWY_INLINE float mean_of(int64_t columns, const Term& term) {
  Floats sums = zeros();
  int64_t first = 0;
  // Four vectors as a tree: the chain of additions is shorter, and so is the rounding error.
  for (; first + 4 * lanes <= columns; first += 4 * lanes) {
    const auto pair = [&](int64_t i) HWY_ATTR { return hn::Add(term(i, Whole{}), term(i + lanes, Whole{})); };
    sums = hn::Add(sums, hn::Add(pair(first), pair(first + 2 * lanes)));
  }
  for_each_vector(columns - first, [&](int64_t i, auto access) HWY_ATTR {
    sums = hn::Add(sums, access.pad(term(first + i, access), zeros()));
  });
  return sum_of_lanes(sums) / static_cast<float>(columns);
}

/// The mean is kept in two parts, a first estimate and what that misses, so it may dwarf the deviation.
struct RowStatistics {
  HWY_INLINE RowStatistics(const float* x, int64_t columns, float epsilon, bool centers) {
    const auto mean_of_centered = [&]() HWY_ATTR {
      return mean_of(columns, [&](int64_t i, auto access) HWY_ATTR { return centered(access.load(x + i)); });
    };
    if (centers) estimate = mean_of_centered();
    if (centers) rest = mean_of_centered();
    const float variance = mean_of(columns, [&](int64_t i, auto access) HWY_ATTR {
      const Floats distance = centered(access.load(x + i));
      return hn::Mul(distance, distance);
    });
    inverse_deviation = 1 / std::sqrt(variance + epsilon);
  }
  HWY_INLINE Floats centered(Floats x) const { return hn::Sub(hn::Sub(x, splat(estimate)), splat(rest)); }
  HWY_INLINE Floats normalized(Floats x) const { return hn::Mul(centered(x), splat(inverse_deviation)); }

  float estimate = 0, rest = 0, inverse_deviation = 1;
};

HWY_FLATTEN void normalize_rows(const prim::LayerNorm& op, const KernelArgs& args, int64_t columns, int64_t first,
                                int64_t end) {
  const float *gamma = args.in<float>(1), *beta = args.in<float>(2);
  for (int64_t row = first; row < end; ++row) {
    const float* x = args.in<float>(0) + row * columns;
    float* y = args.out<float>() + row * columns;
    const RowStatistics statistics(x, columns, static_cast<float>(op.epsilon), op.centers);
    for_each_vector(columns, [&](int64_t i, auto access) HWY_ATTR {
      const Floats normalized = statistics.normalized(access.load(x + i));
      access.store(hn::MulAdd(normalized, access.load(gamma + i), access.load(beta + i)), y + i);
    });
  }
}

/// Adds these rows' terms to `dgamma` and `dbeta`.
HWY_FLATTEN void differentiate_rows(const prim::LayerNormGrad& op, const KernelArgs& args, int64_t columns,
                                    int64_t first, int64_t end, float* dgamma, float* dbeta) {
  const float* gamma = args.in<float>(1);
  for (int64_t row = first; row < end; ++row) {
    const float *x = args.in<float>(0) + row * columns, *dy = args.in<float>(2) + row * columns;
    float* dx = args.out<float>() + row * columns;
    const RowStatistics statistics(x, columns, static_cast<float>(op.epsilon), op.centers);
    const auto scaled = [&](int64_t i, auto access)
                            HWY_ATTR { return hn::Mul(access.load(dy + i), access.load(gamma + i)); };
    const float through_mean = op.centers ? mean_of(columns, scaled) : 0;
    const float through_variance = mean_of(columns, [&](int64_t i, auto access) HWY_ATTR {
      return hn::Mul(scaled(i, access), statistics.normalized(access.load(x + i)));
    });
    for_each_vector(columns, [&](int64_t i, auto access) HWY_ATTR {
      const Floats normalized = statistics.normalized(access.load(x + i)), gradient = access.load(dy + i);
      const Floats direct = hn::Sub(scaled(i, access), splat(through_mean));
      access.store(hn::MulAdd(gradient, normalized, access.load(dgamma + i)), dgamma + i);
      access.store(hn::Add(gradient, access.load(dbeta + i)), dbeta + i);
      access.store(
          hn::Mul(hn::NegMulAdd(normalized, splat(through_variance), direct), splat(statistics.inverse_deviation)),
          dx + i);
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
