#include "ops/matmul.h"

#include <Eigen/Core>

#include "backends/reference/reference.h"

namespace lamina::reference {
namespace {

template <class T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Matrix `index` of a stack of `shape`.
template <class T>
Eigen::Map<RowMajor<T>> matrix_at(void* data, const Shape& shape, int64_t index) {
  const int64_t rows = shape[shape.size() - 2], columns = shape.back();
  return {static_cast<T*>(data) + index * rows * columns, rows, columns};
}

RowMajor<double> product(RowMajor<double> a, RowMajor<double> b, const prim::MatMul& op) {
  if (op.transpose_a) a = a.transpose().eval();
  if (op.transpose_b) b = b.transpose().eval();
  return a * b;
}

Kernel plan_matmul(const prim::MatMul& op, const KernelRequest& request) {
  return for_float_type(request.inputs[0].dtype, [&]<class T>(T) {
    return [op, a = request.inputs[0].shape, b = request.inputs[1].shape,
            c = request.outputs[0].shape](const KernelArgs& args) {
      for (int64_t i = 0, count = Shape(c.begin(), c.end() - 2).elements(); i < count; ++i) {
        matrix_at<T>(args.outputs[0], c, i) = product(matrix_at<T>(args.inputs[0], a, i).template cast<double>(),
                                                      matrix_at<T>(args.inputs[1], b, i).template cast<double>(), op)
                                                  .template cast<T>();
      }
    };
  });
}

}  // namespace

void add_matmul_kernels(KernelTable& table) { table.add<prim::MatMul>(plan_matmul); }

}  // namespace lamina::reference
