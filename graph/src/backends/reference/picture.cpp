#include "ops/picture.h"

#include "backends/reference/reference.h"

namespace lamina::reference {
namespace {

template <class Op>
Kernel plan_resize(const Op& op, const KernelRequest& request) {
  const Shape &from = request.inputs[0].shape, &to = request.outputs[0].shape;
  return for_float_type(request.outputs[0].dtype, [&]<class T>(T) {
    return [from, to, shares = prim::shares_of(op, from)](const KernelArgs& args) {
      const int64_t channels = to[3];
      for (int64_t i = 0; i < to.elements(); ++i) {
        const int64_t pixel = i / channels, row = pixel / to[2], image = row / to[1];
        double sum = 0;
        for (const prim::Share& y : shares.rows[row % to[1]]) {
          for (const prim::Share& x : shares.columns[pixel % to[2]]) {
            const int64_t source = (image * from[1] + y.source) * from[2] + x.source;
            sum += y.weight * x.weight * args.in<T>(0)[source * channels + i % channels];
          }
        }
        args.out<T>()[i] = static_cast<T>(sum);
      }
    };
  });
}

/// Calls `term(first input, sums, x index or outside, y index, weight)` for each term of a warp from x to y.
template <class Term>
Kernel plan_warp_terms(const prim::Sampling& how, const Shape& x, const Shape& y, const Spec& output, Term term) {
  return for_float_type(output.dtype, [&]<class T>(T) {
    return [=, sampler = prim::Sampler(how, x)](const KernelArgs& args) {
      std::vector<double> sums(int64_t{output.shape.elements()});
      const int64_t channels = y[3];
      for (int64_t i = 0; i < y.elements(); ++i) {
        const int64_t pixel = i / channels, row = pixel / y[2], image = row / y[1];
        sampler.for_each_share(args.in<T>(1) + 6 * image, row % y[1], pixel % y[2], [&](int64_t source, double weight) {
          const int64_t index = (image * x[1] * x[2] + source) * channels + i % channels;
          term(args.in<T>(0), sums.data(), source == prim::Sampler::outside ? source : index, i, weight);
        });
      }
      std::copy(sums.begin(), sums.end(), args.out<T>());
    };
  });
}

Kernel plan_warp(const prim::Warp& op, const KernelRequest& request) {
  return plan_warp_terms(op.how, request.inputs[0].shape, request.outputs[0].shape, request.outputs[0],
                         [fill = op.fill_value](auto x, double* y, int64_t i, int64_t o, double weight) {
                           y[o] += weight * (i == prim::Sampler::outside ? fill : x[i]);
                         });
}

Kernel plan_warp_grad(const prim::WarpGrad& op, const KernelRequest& request) {
  return plan_warp_terms(op.how, op.input_shape, request.inputs[0].shape, request.outputs[0],
                         [](auto dy, double* dx, int64_t i, int64_t o, double weight) {
                           if (i != prim::Sampler::outside) dx[i] += weight * dy[o];
                         });
}

}  // namespace

void add_picture_kernels(KernelTable& table) {
  table.add<prim::Resize>(plan_resize<prim::Resize>);
  table.add<prim::ResizeGrad>(plan_resize<prim::ResizeGrad>);
  table.add<prim::Warp>(plan_warp);
  table.add<prim::WarpGrad>(plan_warp_grad);
}

}  // namespace lamina::reference
