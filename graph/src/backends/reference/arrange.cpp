#include "ops/arrange.h"

#include <algorithm>

#include "backends/reference/reference.h"
#include "ops/sparse_gradients.h"

namespace lamina::reference {
namespace {

/// As `for_any_type`, for kernels that only move bits.
template <class Make>
Kernel for_element_size(DType dtype, Make&& make) {
  switch (size_of(dtype)) {
    case 1: return {make(uint8_t{})};
    case 2: return {make(uint16_t{})};
    case 4: return {make(uint32_t{})};
    default: return {make(uint64_t{})};
  }
}

/// Output i is input `walk(i)`.
Kernel reading_along(const Walk& walk, DType dtype) {
  return for_element_size(dtype, [&]<class T>(T) {
    return [walk](const KernelArgs& args) {
      for (int64_t i = 0, count = walk.count(); i < count; ++i) args.out<T>()[i] = args.in<T>(0)[walk(i)];
    };
  });
}

/// Input k's element i goes to `walks[k](i)`; the rest of the output is zero.
Kernel writing_along(const std::vector<Walk>& walks, const Spec& output) {
  return for_element_size(output.dtype, [&]<class T>(T) {
    return [walks, size = int64_t{output.shape.elements()}](const KernelArgs& args) {
      std::fill_n(args.out<T>(), size, T{});
      for (size_t input = 0; input < walks.size(); ++input) {
        for (int64_t i = 0, count = walks[input].count(); i < count; ++i)
          args.out<T>()[walks[input](i)] = args.in<T>(input)[i];
      }
    };
  });
}

Walk walk_of_range(const Shape& whole, const prim::Range& range) {
  Walk walk = Walk::through(whole);
  walk.start = range.first(whole[range.axis]) * walk.strides[range.axis];
  walk.lengths[range.axis] = range.count(whole[range.axis]);
  if (walk.lengths[range.axis] > 1) walk.strides[range.axis] *= range.step;
  return walk;
}

Kernel plan_transpose(const prim::Transpose& op, const KernelRequest& request) {
  const Walk input = Walk::through(request.inputs[0].shape);
  Walk walk;
  for (const int64_t axis : op.axes) {
    walk.lengths.push_back(input.lengths[axis]);
    walk.strides.push_back(input.strides[axis]);
  }
  return reading_along(walk, request.inputs[0].dtype);
}

Kernel plan_broadcast(const prim::BroadcastTo& op, const KernelRequest& request) {
  return reading_along(Walk::broadcast(request.inputs[0].shape, op.shape), request.inputs[0].dtype);
}

Kernel plan_slice(const prim::Slice& op, const KernelRequest& request) {
  return reading_along(walk_of_range(request.inputs[0].shape, op.range), request.inputs[0].dtype);
}

Kernel plan_unslice(const prim::Unslice& op, const KernelRequest& request) {
  return writing_along({walk_of_range(op.shape, op.range)}, request.outputs[0]);
}

Kernel plan_concatenate(const prim::Concatenate& op, const KernelRequest& request) {
  std::vector<Walk> walks;
  int64_t start = 0;
  for (const Spec& part : request.inputs) {
    const int64_t stop = start + part.shape[op.axis];
    walks.push_back(walk_of_range(request.outputs[0].shape, {op.axis, start, stop, 1}));
    start = stop;
  }
  return writing_along(walks, request.outputs[0]);
}

struct Rows {
  int64_t indices, rows, width;

  Rows(const Shape& table, const Shape& index_shape)
      : indices(index_shape.elements()), rows(table[0]), width(Shape(table.begin() + 1, table.end()).elements()) {}
  int64_t offset(const KernelArgs& args, int64_t i) const {
    prim::check_row(args.in<int32_t>(1)[i], rows);
    return args.in<int32_t>(1)[i] * width;
  }
};

Kernel plan_gather(const prim::Gather& /*op*/, const KernelRequest& request) {
  return for_element_size(request.inputs[0].dtype, [&]<class T>(T) {
    return [table = Rows(request.inputs[0].shape, request.inputs[1].shape)](const KernelArgs& args) {
      for (int64_t i = 0; i < table.indices; ++i)
        std::copy_n(args.in<T>(0) + table.offset(args, i), table.width, args.out<T>() + i * table.width);
    };
  });
}

Kernel plan_scatter_add(const prim::ScatterAdd& op, const KernelRequest& request) {
  return for_float_type(request.inputs[0].dtype, [&]<class T>(T) {
    return [table = Rows(op.shape, request.inputs[1].shape)](const KernelArgs& args) {
      std::fill_n(args.out<T>(), table.rows * table.width, T{});
      for (int64_t i = 0; i < table.indices; ++i) {
        T* row = args.out<T>() + table.offset(args, i);
        for (int64_t j = 0; j < table.width; ++j) row[j] += args.in<T>(0)[i * table.width + j];
      }
    };
  });
}

Kernel plan_set_rows(const prim::SetRows& /*op*/, const KernelRequest& request) {
  return for_float_type(request.inputs[0].dtype, [&]<class T>(T) {
    return [table = Rows(request.inputs[0].shape, request.inputs[1].shape)](const KernelArgs& args) {
      std::copy_n(args.in<T>(0), table.rows * table.width, args.out<T>());
      for (int64_t i = 0; i < table.indices; ++i)
        std::copy_n(args.in<T>(2) + i * table.width, table.width, args.out<T>() + table.offset(args, i));
    };
  });
}

}  // namespace

void add_arrange_kernels(KernelTable& table) {
  table.add<prim::Transpose>(plan_transpose);
  table.add<prim::BroadcastTo>(plan_broadcast);
  table.add<prim::Slice>(plan_slice);
  table.add<prim::Unslice>(plan_unslice);
  table.add<prim::Concatenate>(plan_concatenate);
  table.add<prim::Gather>(plan_gather);
  table.add<prim::ScatterAdd>(plan_scatter_add);
  table.add<prim::SetRows>(plan_set_rows);
}

}  // namespace lamina::reference
