#include "ops/arrange.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/walk.h"
#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

template <class Bits>
void copy_strip(const Strip& strip) {
  const Strip::Array to = strip.arrays[0];
  const Strip::Array from = strip.arrays[1];
  const int64_t columns = strip.columns;
  if constexpr (sizeof(Bits) == sizeof(float)) {
    const bool transpose = from.column_stride > 1 && from.row_stride == 1 && strip.rows > 1;
    if (to.column_stride == 1 && (transpose || from.column_stride == 1)) {
      return copy_matrix({from.row<float>(0), transpose ? from.column_stride : from.row_stride, to.row<float>(0),
                          to.row_stride, strip.rows, columns, transpose});
    }
  }
  for (int64_t row = 0; row < strip.rows; ++row) {
    Bits* target = to.row<Bits>(row);
    const Bits* source = from.row<Bits>(row);
    if (to.column_stride == 1 && from.column_stride == 0) {
      std::fill_n(target, columns, *source);
    } else if (to.column_stride == 1 && from.column_stride == 1) {
      std::copy_n(source, columns, target);
    } else {
      for (int64_t i = 0; i < columns; ++i) target[i * to.column_stride] = source[i * from.column_stride];
    }
  }
}

/// Moves the elements of `shape` from one layout to another.
class Copy {
 public:
  Copy(const Shape& shape, const Walk::Layout& to, const Walk::Layout& from) : walk_(shape, {to, from}, 8) {
    if (to.element_bytes == 1) function_ = copy_strip<uint8_t>;
    if (to.element_bytes == 2) function_ = copy_strip<uint16_t>;
    if (to.element_bytes == 8) function_ = copy_strip<uint64_t>;
  }
  void run(const KernelArgs& args, size_t input) const { walk_.run(function_, args.outputs[0], args.inputs + input); }
  void operator()(const KernelArgs& args) const { run(args, 0); }

 private:
  Walk walk_;
  StripFunction function_ = copy_strip<uint32_t>;
};

/// Fills a kernel's output with zeros.
class Clear {
 public:
  explicit Clear(const Spec& output)
      : lines_(divide_up(static_cast<int64_t>(output.bytes()), line), 8),
        bytes_(static_cast<int64_t>(output.bytes())) {}
  void operator()(const KernelArgs& args) const {
    lines_.run([&](int64_t first, int64_t count) {
      std::memset(args.out<std::byte>() + first * line, 0, std::min(count * line, bytes_ - first * line));
    });
  }

 private:
  static constexpr int64_t line = 64;
  Chunks lines_;
  int64_t bytes_;
};

Walk::Layout dense(const Spec& spec) { return Walk::dense(spec, spec.rank()); }

Walk::Layout within(const Spec& whole, const prim::Range& range) {
  Walk::Layout layout = dense(whole);
  const int64_t length = whole.shape[range.axis];
  layout.offset = range.first(length) * layout.strides[range.axis];
  layout.strides[range.axis] *= std::min(range.step, length);
  return layout;
}

Kernel plan_transpose(const prim::Transpose& op, const KernelRequest& request) {
  const Walk::Layout input = dense(request.inputs[0]);
  Walk::Layout permuted = input;
  for (size_t axis = 0; axis < op.axes.size(); ++axis) permuted.strides[axis] = input.strides[op.axes[axis]];
  return {.run = Copy(request.outputs[0].shape, dense(request.outputs[0]), permuted)};
}

Kernel plan_broadcast(const prim::BroadcastTo& /*op*/, const KernelRequest& request) {
  const Spec& output = request.outputs[0];
  return {.run = Copy(output.shape, dense(output), Walk::dense(request.inputs[0], output.rank()))};
}

Kernel plan_slice(const prim::Slice& op, const KernelRequest& request) {
  return {.run = Copy(request.outputs[0].shape, dense(request.outputs[0]), within(request.inputs[0], op.range))};
}

Kernel plan_unslice(const prim::Unslice& op, const KernelRequest& request) {
  const Spec& input = request.inputs[0];
  const Spec& output = request.outputs[0];
  return {.run = [clear = Clear(output),
                  copy = Copy(input.shape, within(output, op.range), dense(input))](const KernelArgs& args) {
    clear(args);
    copy(args);
  }};
}

Kernel plan_concatenate(const prim::Concatenate& op, const KernelRequest& request) {
  std::vector<Copy> copies;
  Walk::Layout place = dense(request.outputs[0]);
  for (const Spec& input : request.inputs) {
    copies.emplace_back(input.shape, place, dense(input));
    place.offset += input.shape[op.axis] * place.strides[op.axis];
  }
  return {.run = [copies = std::move(copies)](const KernelArgs& args) {
    for (size_t input = 0; input < copies.size(); ++input) copies[input].run(args, input);
  }};
}

Kernel plan_gather(const prim::Gather& /*op*/, const KernelRequest& request) {
  const Spec& table = request.inputs[0];
  const int64_t rows = table.shape[0];
  const auto row_bytes = elements_between(table.shape, 1, table.rank()) * static_cast<int64_t>(size_of(table.dtype));
  const Chunks chunks(elements(request.inputs[1]), 20 + row_bytes / 8);
  return {.run = [=](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) {
      for (int64_t i = first; i < first + count; ++i) {
        const int64_t index = args.in<int32_t>(1)[i];
        prim::check_row(index, rows);
        std::memcpy(args.out<std::byte>() + i * row_bytes, args.in<std::byte>(0) + index * row_bytes, row_bytes);
      }
    });
  }};
}

/// A task owns some rows of the output and reads all indices, so each row gets its terms in order.
Kernel plan_scatter_add(const prim::ScatterAdd& /*op*/, const KernelRequest& request) {
  const Spec& output = request.outputs[0];
  const int64_t rows = output.shape[0];
  const int64_t width = elements_between(output.shape, 1, output.rank());
  const int64_t count = elements(request.inputs[1]);
  const int64_t cycles = (rows + count) * width / 2;
  const int64_t task_rows = divide_up(rows, useful_workers(cycles));
  const Schedule schedule(divide_up(rows, task_rows), cycles);
  return {.run = [=](const KernelArgs& args) {
    schedule.run([&](int64_t task, int) {
      const int64_t first = task * task_rows;
      const int64_t end = std::min(rows, first + task_rows);
      std::fill(args.out<float>() + first * width, args.out<float>() + end * width, 0.0F);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = args.in<int32_t>(1)[i];
        prim::check_row(index, rows);
        if (index < first || index >= end) continue;
        float* sum = args.out<float>() + index * width;
        const float* term = args.in<float>(0) + i * width;
        for (int64_t column = 0; column < width; ++column) sum[column] += term[column];
      }
    });
  }};
}

template <class Definition>
void add_unless_float64(KernelTable& table, Kernel (*plan)(const Definition&, const KernelRequest&)) {
  table.add<Definition>([plan](const Definition& op, const KernelRequest& request) -> std::optional<Kernel> {
    if (request.outputs[0].dtype == DType::float64) return {};
    return plan(op, request);
  });
}

}  // namespace

void add_arrange_kernels(KernelTable& table) {
  add_unless_float64(table, plan_transpose);
  add_unless_float64(table, plan_broadcast);
  add_unless_float64(table, plan_slice);
  add_unless_float64(table, plan_unslice);
  add_unless_float64(table, plan_concatenate);
  add_unless_float64(table, plan_gather);
  table.add<prim::ScatterAdd>(DType::float32, plan_scatter_add);
}

}  // namespace lamina::cpu
