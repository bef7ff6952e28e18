#include "ops/reduce.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/simd/reduce.h"
#include "ir/storage.h"

namespace lamina::cpu {
namespace {

template <class Element>
struct Reducer {
  void (*each_row)(const Rows<Element>& from, Element* to);
  void (*each_column)(const Rows<Element>& from, Element* to);
};

template <class Element, Element Identity, Element (*Combine)(Element, Element)>
struct PlainReducer {
  static void each_row(const Rows<Element>& from, Element* to) {
    for (int64_t row = 0; row < from.rows; ++row) {
      if constexpr (std::same_as<Element, bool>) {
        // The first other truth decides.
        to[row] = (std::memchr(from.data + row * from.stride, Identity ? 0 : 1, from.columns) != nullptr) != Identity;
        continue;
      }
      Element result = Identity;
      for (int64_t i = 0; i < from.columns; ++i) result = Combine(result, from.data[row * from.stride + i]);
      to[row] = result;
    }
  }
  static void each_column(const Rows<Element>& from, Element* to) {
    std::fill_n(to, from.columns, Identity);
    for (int64_t row = 0; row < from.rows; ++row) {
      for (int64_t i = 0; i < from.columns; ++i) to[i] = Combine(to[i], from.data[row * from.stride + i]);
    }
  }
  static constexpr Reducer<Element> reducer{each_row, each_column};
};

template <class Integer>
Integer wrapping_add(Integer a, Integer b) {
  return static_cast<Integer>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
template <class Integer>
Integer larger(Integer a, Integer b) {
  return std::max(a, b);
}

/// Takes (outer, length, inner) to (outer, slices, inner). Slices of a bounded length give threads their work, and
/// make a long sum a tree, whose rounding errors grow slowly.
class Stage {
 public:
  Stage(int64_t outer, int64_t length, int64_t inner)
      : length_(length),
        inner_(inner),
        slice_length_(even_piece(length, inner == 1 ? 4096 : 256)),
        slices_(std::max<int64_t>(1, divide_up(length, slice_length_))),
        piece_columns_(round_up(even_piece(inner, 512), 16)),
        pieces_(divide_up(inner, piece_columns_)),
        results_(outer * slices_ * inner),
        chunks_(outer * slices_ * pieces_, 10 + slice_length_ * std::min(inner, piece_columns_) / 4) {}

  int64_t slices() const { return slices_; }
  int64_t results() const { return results_; }

  template <class Element>
  void run(const Reducer<Element>& reducer, const Element* from, Element* to) const {
    chunks_.run([&](int64_t first, int64_t count) {
      if (inner_ == 1 && slices_ == 1) {
        return reducer.each_row({from + first * length_, count, length_, length_}, to + first);
      }
      for (int64_t item = first; item < first + count; ++item) {
        const int64_t column = item % pieces_ * piece_columns_;
        const int64_t result_row = item / pieces_;
        const int64_t start = result_row % slices_ * slice_length_;
        const int64_t length = std::min(slice_length_, length_ - start);
        const Element* values = from + (result_row / slices_ * length_ + start) * inner_ + column;
        Element* results = to + result_row * inner_ + column;
        if (inner_ == 1) {
          reducer.each_row({values, 1, length, length}, results);
        } else {
          reducer.each_column({values, length, std::min(piece_columns_, inner_ - column), inner_}, results);
        }
      }
    });
  }

 private:
  int64_t length_, inner_, slice_length_, slices_, piece_columns_, pieces_, results_;
  Chunks chunks_;
};

/// Each run of neighbouring axes is reduced in turn, from the front.
std::vector<Stage> plan_stages(const Shape& shape, const Ints& axes) {
  if (axes.empty()) return {Stage(1, 1, shape.elements())};
  std::vector<Stage> stages;
  int64_t outer = 1;
  int done = 0;
  for (size_t index = 0; index < axes.size();) {
    const int first = static_cast<int>(axes[index]);
    outer *= elements_between(shape, done, first);
    for (done = first; index < axes.size() && axes[index] == done; ++index) ++done;
    int64_t length = elements_between(shape, first, done);
    do {
      length = stages.emplace_back(outer, length, elements_between(shape, done, shape.rank())).slices();
    } while (length > 1);
  }
  return stages;
}

template <class Element>
Kernel plan_reduction(const Ints& axes, const KernelRequest& request, const Reducer<Element>& reducer) {
  const std::vector<Stage> stages = plan_stages(request.inputs[0].shape, axes);
  ScratchLayout layout;
  std::vector<ScratchArray<Element>> between;
  for (size_t index = 0; index + 1 < stages.size(); ++index) {
    between.push_back(layout.add<Element>(stages[index].results()));
  }
  auto run = [stages, between, reducer](const KernelArgs& args) {
    const Element* from = args.in<Element>(0);
    for (size_t index = 0; index < stages.size(); ++index) {
      Element* to = index < between.size() ? between[index].in(args.scratch) : args.out<Element>();
      stages[index].run(reducer, from, to);
      from = to;
    }
  };
  return {.run = std::move(run), .scratch_bytes = layout.bytes()};
}

std::optional<Kernel> plan_sum(const prim::Sum& op, const KernelRequest& request) {
  return detail::with_element_type(request.inputs[0].dtype, [&]<class Element>(Element) -> std::optional<Kernel> {
    if constexpr (std::same_as<Element, float>) {
      return plan_reduction<float>(op.axes, request, {sum_each_row, sum_each_column});
    } else if constexpr (std::signed_integral<Element>) {
      return plan_reduction(op.axes, request, PlainReducer<Element, 0, wrapping_add<Element>>::reducer);
    } else {
      return {};
    }
  });
}

std::optional<Kernel> plan_max(const prim::Max& op, const KernelRequest& request) {
  return detail::with_element_type(request.inputs[0].dtype, [&]<class Element>(Element) -> std::optional<Kernel> {
    if constexpr (std::same_as<Element, float>) {
      return plan_reduction<float>(op.axes, request, {max_of_each_row, max_of_each_column});
    } else if constexpr (std::integral<Element>) {
      constexpr Element lowest = std::numeric_limits<Element>::lowest();
      return plan_reduction(op.axes, request, PlainReducer<Element, lowest, larger<Element>>::reducer);
    } else {
      return {};
    }
  });
}

template <class Element>
int32_t position_of_largest(const Element* values, int64_t count) {
  int64_t position = 0;
  Element best = values[0];
  for (int64_t i = 0; i < count; ++i) {
    const Element value = values[i];
    if constexpr (std::floating_point<Element>) {
      if (std::isnan(value)) return static_cast<int32_t>(i);
    }
    position = value > best ? i : position;
    best = std::max(best, value);
  }
  return static_cast<int32_t>(position);
}

std::optional<Kernel> plan_argmax(const KernelRequest& request) {
  const Spec& x = request.inputs[0];
  if (x.dtype == DType::float64 || elements(x) == 0) return {};
  const int64_t length = x.shape.back();
  const Chunks chunks(rows_of(x), 4 * length);
  return detail::with_element_type(x.dtype, [&]<class Element>(Element) {
    return Kernel{.run = [length, chunks](const KernelArgs& args) {
      chunks.run([&](int64_t first, int64_t count) {
        for (int64_t row = first; row < first + count; ++row) {
          args.out<int32_t>()[row] = position_of_largest(args.in<Element>(0) + row * length, length);
        }
      });
    }};
  });
}

}  // namespace

void add_reduce_kernels(KernelTable& table) {
  table.add<prim::Sum>(plan_sum);
  table.add<prim::Max>(plan_max);
  table.add(prim::ArgMax::name, plan_argmax);
}

}  // namespace lamina::cpu
