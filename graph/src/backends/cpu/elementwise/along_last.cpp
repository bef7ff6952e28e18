#include "backends/cpu/elementwise/along_last.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/threads.h"
#include "ir/storage.h"
#include "ops/along_last.h"

namespace lamina::cpu {
namespace {

template <class T>
Kernel cumulative_sum_of(bool reverse, const Spec& x) {
  // Integers wrap around, which C++ promises only for unsigned ones.
  using Total = std::conditional_t<std::floating_point<T>, double, uint64_t>;
  const int64_t length = x.shape.back();
  return {.run = [=, rows = Chunks(rows_of(x), 4 * length)](const KernelArgs& args) {
    rows.run([&](int64_t first, int64_t count) {
      for (int64_t row = first; row < first + count; ++row) {
        Total total = 0;
        for (int64_t i = 0; i < length; ++i) {
          const int64_t place = row * length + (reverse ? length - 1 - i : i);
          total += static_cast<Total>(args.in<T>(0)[place]);
          args.out<T>()[place] = static_cast<T>(total);
        }
      }
    });
  }};
}

/// A value with its place in the row. The place decides between equal values, so any sort is stable.
template <class T>
struct PlacedValue {
  T value;
  int32_t place;
};

template <class T>
void sort_first(PlacedValue<T>* items, int64_t length, int64_t kept, bool descending) {
  const auto goes_first = [descending](const PlacedValue<T>& a, const PlacedValue<T>& b) {
    if (a.value < b.value) return !descending;
    if (b.value < a.value) return descending;
    if constexpr (std::floating_point<T>) {
      if (std::isnan(a.value) != std::isnan(b.value)) return std::isnan(a.value) == descending;
    }
    return a.place < b.place;
  };
  if (kept < length) std::nth_element(items, items + kept, items + length, goes_first);
  std::sort(items, items + kept, goes_first);
}

template <class T>
Kernel sort_of(bool descending, const Spec& x, int64_t kept) {
  const int64_t length = x.shape.back(), rows = rows_of(x);
  const int64_t row_cycles = 20 * length + 10 * kept * static_cast<int64_t>(std::bit_width<uint64_t>(kept));
  const int64_t task_rows = divide_up(rows, useful_workers(rows * row_cycles));
  const Schedule schedule(divide_up(rows, task_rows), rows * row_cycles);
  const auto run = [=](const KernelArgs& args) {
    schedule.run([&](int64_t task, int worker) {
      PlacedValue<T>* const items = reinterpret_cast<PlacedValue<T>*>(args.scratch) + worker * length;
      for (int64_t row = task * task_rows; row < std::min(rows, (task + 1) * task_rows); ++row) {
        for (int32_t i = 0; i < length; ++i) items[i] = {args.in<T>(0)[row * length + i], i};
        sort_first(items, length, kept, descending);
        for (int64_t i = 0; i < kept; ++i) {
          args.out<T>(0)[row * kept + i] = items[i].value;
          args.out<int32_t>(1)[row * kept + i] = items[i].place;
        }
      }
    });
  };
  return {.run = run, .scratch_bytes = schedule.workers() * length * sizeof(PlacedValue<T>)};
}

}  // namespace

void add_along_last_kernels(KernelTable& table) {
  table.add<prim::CumulativeSum>([](const prim::CumulativeSum& op, const KernelRequest& request) {
    return detail::with_element_type(request.inputs[0].dtype,
                                     [&]<class T>(T) { return cumulative_sum_of<T>(op.reverse, request.inputs[0]); });
  });
  table.add<prim::Sort>([](const prim::Sort& op, const KernelRequest& request) {
    return detail::with_element_type(request.inputs[0].dtype, [&]<class T>(T) {
      return sort_of<T>(op.descending, request.inputs[0], request.outputs[0].shape.back());
    });
  });
}

}  // namespace lamina::cpu
