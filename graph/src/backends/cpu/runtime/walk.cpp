#include "backends/cpu/runtime/walk.h"

#include <cstddef>

namespace lamina::cpu {

Walk::Layout Walk::dense(const Spec& spec, int rank) {
  Layout layout{Ints(rank, 0), static_cast<int64_t>(size_of(spec.dtype))};
  int64_t stride = 1;
  for (int from_back = 1; from_back <= spec.rank(); ++from_back) {
    const int64_t length = spec.shape[spec.rank() - from_back];
    if (length != 1) layout.strides[rank - from_back] = stride;
    stride *= length;
  }
  return layout;
}

Walk::Walk(const Shape& shape, const std::vector<Layout>& layouts, int64_t vector_cycles)
    : arrays_(static_cast<int>(layouts.size())) {
  for (int array = 0; array < arrays_; ++array) {
    element_bytes_[array] = layouts[array].element_bytes;
    offsets_[array] = layouts[array].offset;
  }
  axes_.reserve(std::max(shape.rank(), 2));
  for (int index = shape.rank() - 1; index >= 0; --index) {
    Axis axis{shape[index], {}};
    if (axis.length == 1) continue;
    bool merges = !axes_.empty();
    for (int array = 0; array < arrays_; ++array) {
      axis.strides[array] = layouts[array].strides[index];
      merges = merges && axis.strides[array] == axes_.back().strides[array] * axes_.back().length;
    }
    if (merges) {
      axes_.back().length *= axis.length;
    } else {
      axes_.push_back(axis);
    }
  }
  while (axes_.size() < 2) axes_.push_back({1, {1, 1, 1, 1}});

  constexpr int64_t task_elements = 16384;
  const int64_t columns = axes_[0].length;
  const int64_t rows = axes_[1].length;
  // An input that is read across its rows needs strips that are tall enough to use whole cache lines.
  const bool transposes = axes_[0].strides[1] > 1 && axes_[1].strides[1] == 1;
  strip_columns_ = round_up(even_piece(columns, transposes ? 128 : task_elements), 16);
  strip_rows_ = even_piece(rows, task_elements / strip_columns_);
  column_pieces_ = divide_up(columns, strip_columns_);
  row_pieces_ = divide_up(rows, strip_rows_);
  sheets_ = 1;
  for (size_t index = 2; index < axes_.size(); ++index) sheets_ *= axes_[index].length;
  sheets_per_task_ = even_piece(sheets_, task_elements / (strip_columns_ * strip_rows_));
  schedule_ = Schedule(divide_up(sheets_, sheets_per_task_) * row_pieces_ * column_pieces_,
                       sheets_ * rows * divide_up(columns, 16) * vector_cycles);
}

void Walk::run(StripFunction function, void* output, void* const* inputs) const {
  schedule_.run([&](int64_t task, int) { run_task(task, function, output, inputs); });
}

void Walk::run_task(int64_t task, StripFunction function, void* output, void* const* inputs) const {
  const int64_t column = task % column_pieces_ * strip_columns_;
  const int64_t row = task / column_pieces_ % row_pieces_ * strip_rows_;
  const int64_t first_sheet = task / column_pieces_ / row_pieces_ * sheets_per_task_;
  Strip strip{std::min(strip_rows_, axes_[1].length - row), std::min(strip_columns_, axes_[0].length - column), {}};
  for (int64_t sheet = first_sheet; sheet < std::min(sheets_, first_sheet + sheets_per_task_); ++sheet) {
    std::array<int64_t, Strip::max_arrays> offsets = offsets_;
    int64_t rest = sheet;
    for (size_t index = 2; index < axes_.size(); ++index) {
      const Axis& axis = axes_[index];
      for (int array = 0; array < arrays_; ++array) offsets[array] += rest % axis.length * axis.strides[array];
      rest /= axis.length;
    }
    for (int array = 0; array < arrays_; ++array) {
      const int64_t row_stride = axes_[1].strides[array];
      const int64_t column_stride = axes_[0].strides[array];
      auto* data = static_cast<std::byte*>(array == 0 ? output : inputs[array - 1]);
      const int64_t offset = offsets[array] + row * row_stride + column * column_stride;
      strip.arrays[array] = {data + offset * element_bytes_[array], row_stride, column_stride};
    }
    function(strip);
  }
}

}  // namespace lamina::cpu
