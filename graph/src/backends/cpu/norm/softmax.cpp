#include "ops/softmax.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/norm/softmax.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/norm/softmax.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// log_softmax(x) = x - largest - log(sum)
struct Normalizer {
  float largest, sum;
};

HWY_INLINE Floats largest_of_row(const float* x, int64_t classes) {
  const Floats lowest = hn::Neg(hn::Inf(float_tag));
  Floats best = lowest;
  // A NaN that the maximum drops still reaches the sum.
  for_each_vector(
      classes, [&](int64_t i, auto access) HWY_ATTR { best = hn::Max(best, access.pad(access.load(x + i), lowest)); });
  return hn::MaxOfLanes(float_tag, best);
}

/// Writes `scale` times the softmax of one row to `y`, which may be `x`.
HWY_INLINE Normalizer scaled_softmax_row(const float* x, int64_t classes, Floats largest, float scale, float* y) {
  Floats sums = zeros(), last = zeros();
  for_each_vector(classes, [&](int64_t i, auto access) HWY_ATTR {
    const Floats power = access.pad(Decay(hn::Sub(access.load(x + i), largest)).exp(), zeros());
    sums = hn::Add(sums, power);
    // Loading what a masked store has just written stalls, so a last partial vector waits in `last`.
    if constexpr (std::same_as<decltype(access), Whole>) access.store(power, y + i);
    last = power;
  });
  const float sum = sum_of_lanes(sums);
  const Floats factor = splat(scale / sum);
  for_each_vector(classes, [&](int64_t i, auto access) HWY_ATTR {
    access.store(hn::Mul(std::same_as<decltype(access), Whole> ? access.load(y + i) : last, factor), y + i);
  });
  return {hn::GetLane(largest), sum};
}

HWY_FLATTEN Normalizer softmax_row(const float* x, int64_t classes, float* y) {
  return scaled_softmax_row(x, classes, largest_of_row(x, classes), 1, y);
}

HWY_FLATTEN RowScore score_in_place(float* logits, int64_t classes, int64_t label, float dloss) {
  const Floats largest = largest_of_row(logits, classes);
  const float own = logits[label], best = hn::GetLane(largest);
  const float* likeliest = std::find(logits, logits + classes, best);
  const Normalizer normalizer = scaled_softmax_row(logits, classes, largest, dloss, logits);
  logits[label] -= dloss;
  return {std::log(normalizer.sum) - (own - best), static_cast<int32_t>((likeliest - logits) % classes)};
}

void softmax_rows(const KernelArgs& args, int64_t classes, int64_t first, int64_t count) {
  for (int64_t row = first; row < first + count; ++row) {
    softmax_row(args.in<float>(0) + row * classes, classes, args.out<float>() + row * classes);
  }
}

void cross_entropy_rows(const KernelArgs& args, int64_t classes, int64_t first, int64_t count) {
  for (int64_t row = first; row < first + count; ++row) {
    const float* logits = args.in<float>(0) + row * classes;
    const float* labels = args.in<float>(1) + row * classes;
    const Normalizer normalizer = softmax_row(logits, classes, args.out<float>(1) + row * classes);
    const float log_sum = std::log(normalizer.sum);
    Floats loss = zeros();
    for_each_vector(classes, [&](int64_t i, auto access) HWY_ATTR {
      const Floats label = access.load(labels + i);
      const Floats surprise = hn::Sub(splat(log_sum), hn::Sub(access.load(logits + i), splat(normalizer.largest)));
      loss = hn::Add(loss, hn::IfThenZeroElse(hn::Eq(label, zeros()), hn::Mul(label, surprise)));
    });
    args.out<float>(0)[row] = sum_of_lanes(loss);
  }
}

void sparse_cross_entropy_rows(const KernelArgs& args, int64_t classes, int64_t first, int64_t count) {
  for (int64_t row = first; row < first + count; ++row) {
    const int64_t label = args.in<int32_t>(1)[row];
    if (label < 0 || label >= classes) prim::check_label(label, classes, row);
    const float* logits = args.in<float>(0) + row * classes;
    const Normalizer normalizer = softmax_row(logits, classes, args.out<float>(1) + row * classes);
    args.out<float>(0)[row] = std::log(normalizer.sum) - (logits[label] - normalizer.largest);
  }
}

void sparse_gradient_rows(const KernelArgs& args, int64_t classes, int64_t first, int64_t count) {
  for (int64_t row = first; row < first + count; ++row) {
    const float* softmax = args.in<float>(0) + row * classes;
    const int64_t label = args.in<int32_t>(1)[row];
    const float dloss = args.in<float>(2)[row];
    float* gradient = args.out<float>() + row * classes;
    for_each_vector(classes, [&](int64_t i, auto access) HWY_ATTR {
      access.store(hn::Mul(access.load(softmax + i), splat(dloss)), gradient + i);
    });
    if (label >= 0 && label < classes) gradient[label] = (softmax[label] - 1) * dloss;
  }
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(score_in_place);
HWY_EXPORT(softmax_rows);
HWY_EXPORT(cross_entropy_rows);
HWY_EXPORT(sparse_cross_entropy_rows);
HWY_EXPORT(sparse_gradient_rows);

using RowsFunction = void (*)(const KernelArgs& args, int64_t classes, int64_t first, int64_t count);

Kernel plan_rows(const KernelRequest& request, RowsFunction function) {
  const int64_t classes = request.inputs[0].shape.back();
  const Chunks chunks(rows_of(request.inputs[0]), 100 + 2 * classes);
  return {.run = [=](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) { function(args, classes, first, count); });
  }};
}

}  // namespace

RowScore cross_entropy_in_place(float* logits, int64_t classes, int64_t label, float dloss) {
  return HWY_DYNAMIC_DISPATCH(score_in_place)(logits, classes, label, dloss);
}

void add_softmax_kernels(KernelTable& table) {
  table.add<prim::Softmax>(DType::float32, [](const auto&, const KernelRequest& request) {
    Kernel kernel = plan_rows(request, HWY_DYNAMIC_DISPATCH(softmax_rows));
    kernel.in_place = {{.output = 0, .input = 0}};
    return kernel;
  });
  table.add<prim::SoftmaxCrossEntropy>(DType::float32, [](const auto&, const KernelRequest& request) {
    return plan_rows(request, HWY_DYNAMIC_DISPATCH(cross_entropy_rows));
  });
  table.add<prim::SparseSoftmaxCrossEntropy>(DType::float32, [](const auto&, const KernelRequest& request) {
    return plan_rows(request, HWY_DYNAMIC_DISPATCH(sparse_cross_entropy_rows));
  });
  table.add<prim::SparseSoftmaxCrossEntropyGrad>(DType::float32, [](const auto&, const KernelRequest& request) {
    return plan_rows(request, HWY_DYNAMIC_DISPATCH(sparse_gradient_rows));
  });
}

}  // namespace lamina::cpu
#endif
