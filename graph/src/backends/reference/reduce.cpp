#include "ops/reduce.h"

#include <algorithm>
#include <numeric>

#include "backends/reference/reference.h"
#include "ops/along_last.h"
#include "ops/softmax.h"

namespace lamina::reference {
namespace {

/// Output i reduces the inputs at `kept(i) + reduced(j)`.
struct Reduction {
  Walk kept, reduced;

  Reduction(const Shape& input, const Ints& axes) {
    const Walk all = Walk::through(input);
    for (int axis = 0; axis < input.rank(); ++axis) {
      Walk& walk = std::find(axes.begin(), axes.end(), axis) == axes.end() ? kept : reduced;
      walk.lengths.push_back(all.lengths[axis]);
      walk.strides.push_back(all.strides[axis]);
    }
  }

  template <class T>
  int64_t winner(const T* values) const {
    int64_t best = 0;
    for (int64_t j = 1, count = reduced.count(); j < count; ++j) {
      if (beats(values[reduced(j)], values[reduced(best)])) best = j;
    }
    return best;
  }
};

Kernel plan_sum(const prim::Sum& op, const KernelRequest& request) {
  return for_any_type(request.inputs[0].dtype, [&]<class T>(T) {
    using Total = std::conditional_t<std::floating_point<T>, double, uint64_t>;
    return [over = Reduction(request.inputs[0].shape, op.axes)](const KernelArgs& args) {
      for (int64_t i = 0, outputs = over.kept.count(), terms = over.reduced.count(); i < outputs; ++i) {
        Total total = 0;
        for (int64_t j = 0; j < terms; ++j) total += static_cast<Total>(args.in<T>(0)[over.kept(i) + over.reduced(j)]);
        args.out<T>()[i] = static_cast<T>(total);
      }
    };
  });
}

Kernel plan_max(const prim::Max& op, const KernelRequest& request) {
  return for_any_type(request.inputs[0].dtype, [&]<class T>(T) {
    return [over = Reduction(request.inputs[0].shape, op.axes)](const KernelArgs& args) {
      for (int64_t i = 0, outputs = over.kept.count(); i < outputs; ++i) {
        const T* values = args.in<T>(0) + over.kept(i);
        args.out<T>()[i] = values[over.reduced(over.winner(values))];
      }
    };
  });
}

Kernel plan_argmax(const prim::ArgMax& /*op*/, const KernelRequest& request) {
  return for_any_type(request.inputs[0].dtype, [&]<class T>(T) {
    return [over = Reduction(request.inputs[0].shape, {request.inputs[0].rank() - 1})](const KernelArgs& args) {
      for (int64_t i = 0, outputs = over.kept.count(); i < outputs; ++i) {
        args.out<int32_t>()[i] = static_cast<int32_t>(over.winner(args.in<T>(0) + over.kept(i)));
      }
    };
  });
}

Kernel plan_sort(const prim::Sort& op, const KernelRequest& request) {
  const int64_t length = request.inputs[0].shape.back(), kept = request.outputs[0].shape.back();
  const int64_t rows = request.inputs[0].shape.elements() / length;
  return for_any_type(request.inputs[0].dtype, [&]<class T>(T) {
    return [=, descending = op.descending](const KernelArgs& args) {
      std::vector<int32_t> order(length);
      for (int64_t row = 0; row < rows; ++row) {
        const T* values = args.in<T>(0) + row * length;
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) {
          return descending ? beats(values[a], values[b]) : beats(values[b], values[a]);
        });
        for (int64_t i = 0; i < kept; ++i) {
          args.out<T>(0)[row * kept + i] = values[order[i]];
          args.out<int32_t>(1)[row * kept + i] = order[i];
        }
      }
    };
  });
}

Kernel plan_sparse_cross_entropy(const prim::SparseSoftmaxCrossEntropy& /*op*/, const KernelRequest& request) {
  const int64_t rows = request.inputs[1].shape.elements(), classes = request.inputs[0].shape.back();
  return for_float_type(request.inputs[0].dtype, [&]<class T>(T) {
    return [rows, classes](const KernelArgs& args) {
      for (int64_t row = 0; row < rows; ++row) {
        const T* logits = args.in<T>(0) + row * classes;
        const int32_t label = args.in<int32_t>(1)[row];
        prim::check_label(label, classes, row);
        const double largest = *std::max_element(logits, logits + classes);
        double total = 0;
        for (int64_t j = 0; j < classes; ++j) total += std::exp(logits[j] - largest);
        args.out<T>(0)[row] = static_cast<T>(std::log(total) - (logits[label] - largest));
        for (int64_t j = 0; j < classes; ++j)
          args.out<T>(1)[row * classes + j] = static_cast<T>(std::exp(logits[j] - largest) / total);
      }
    };
  });
}

}  // namespace

void add_reduce_kernels(KernelTable& table) {
  table.add<prim::Sum>(plan_sum);
  table.add<prim::Max>(plan_max);
  table.add<prim::ArgMax>(plan_argmax);
  table.add<prim::Sort>(plan_sort);
  table.add<prim::SparseSoftmaxCrossEntropy>(plan_sparse_cross_entropy);
}

}  // namespace lamina::reference
