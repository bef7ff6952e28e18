// Convolution and pooling, from one list of which input pixel each output pixel reads.

#include <algorithm>

#include "backends/reference/reference.h"
#include "ops/conv.h"
#include "ops/pool.h"

namespace lamina::reference {
namespace {

/// Pixels are counted through the whole batch.
struct Tap {
  int64_t number, input_pixel;
};

/// Calls `visit(output_pixel, taps)`, leaving out the taps that fall on padding.
template <class Visit>
void for_each_window(const prim::Window& window, const Shape& input, Visit&& visit) {
  const std::vector<prim::WindowAxis> axes = window.axes(input);
  int64_t outputs = input[0], tap_count = 1;
  for (const prim::WindowAxis& axis : axes) {
    outputs *= axis.output;
    tap_count *= axis.size;
  }
  std::vector<Tap> taps;
  for (int64_t output = 0; output < outputs; ++output) {
    taps.clear();
    for (int64_t tap = 0; tap < tap_count; ++tap) {
      int64_t pixel = 0, stride = 1, output_rest = output, tap_rest = tap;
      bool inside = true;
      for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        const int64_t at =
            output_rest % axis->output * axis->stride + tap_rest % axis->size * axis->dilation - axis->pad_before;
        inside &= at >= 0 && at < axis->input;
        pixel += at * stride;
        stride *= axis->input;
        output_rest /= axis->output;
        tap_rest /= axis->size;
      }
      if (inside) taps.push_back({tap, pixel + output_rest * stride});
    }
    visit(output, taps);
  }
}

/// `add_terms(first input, args, sums)` adds to an output of doubles that starts at zero.
template <class AddTerms>
Kernel summing(const Spec& output, AddTerms add_terms) {
  return for_float_type(output.dtype, [&]<class T>(T) {
    return [add_terms, count = int64_t{output.shape.elements()}](const KernelArgs& args) {
      std::vector<double> sums(count);
      add_terms(args.in<T>(0), args, sums.data());
      std::copy(sums.begin(), sums.end(), args.out<T>());
    };
  });
}

/// Calls `term(first input, second input, sums, x index, kernel index, y index)` for each product in a convolution.
template <class Term>
Kernel plan_products(const prim::Window& window, const Shape& x, const Shape& kernel, const Spec& output, Term term) {
  return summing(output, [=]<class T>(const T* first, const KernelArgs& args, double* sums) {
    const int64_t channels = x.back(), filters = kernel.back(), group_channels = kernel[kernel.size() - 2];
    const int64_t group_filters = filters / (channels / group_channels);
    for_each_window(window, x, [&](int64_t pixel, const std::vector<Tap>& taps) {
      for (const Tap& tap : taps) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          const int64_t first_filter = channel / group_channels * group_filters;
          const int64_t kernel_row = (tap.number * group_channels + channel % group_channels) * filters;
          for (int64_t filter = first_filter; filter < first_filter + group_filters; ++filter) {
            term(first, args.in<T>(1), sums, tap.input_pixel * channels + channel, kernel_row + filter,
                 pixel * filters + filter);
          }
        }
      }
    });
  });
}

Kernel plan_conv(const prim::Conv& op, const KernelRequest& request) {
  return plan_products(
      op.window, request.inputs[0].shape, request.inputs[1].shape, request.outputs[0],
      [](auto x, auto kernel, double* y, int64_t i, int64_t k, int64_t o) { y[o] += double{x[i]} * kernel[k]; });
}

Kernel plan_conv_input_grad(const prim::ConvInputGrad& op, const KernelRequest& request) {
  return plan_products(
      op.window, op.input_shape, request.inputs[1].shape, request.outputs[0],
      [](auto dy, auto kernel, double* dx, int64_t i, int64_t k, int64_t o) { dx[i] += double{dy[o]} * kernel[k]; });
}

Kernel plan_conv_kernel_grad(const prim::ConvKernelGrad& op, const KernelRequest& request) {
  return plan_products(
      op.window, request.inputs[0].shape, op.kernel_shape, request.outputs[0],
      [](auto x, auto dy, double* dkernel, int64_t i, int64_t k, int64_t o) { dkernel[k] += double{x[i]} * dy[o]; });
}

/// Calls `use(values, sums, x index of the winner, y index)`, where `values` is the last input.
template <class Use>
Kernel plan_winners(const prim::Window& window, const KernelRequest& request, Use use) {
  const size_t last_input = request.inputs.size() - 1;
  return summing(request.outputs[0],
                 [=, shape = request.inputs[0].shape]<class T>(const T* x, const KernelArgs& args, double* sums) {
                   const int64_t channels = shape.back();
                   for_each_window(window, shape, [&](int64_t pixel, const std::vector<Tap>& taps) {
                     for (int64_t channel = 0; channel < channels; ++channel) {
                       int64_t winner = taps[0].input_pixel * channels + channel;
                       for (const Tap& tap : taps) {
                         if (beats(x[tap.input_pixel * channels + channel], x[winner]))
                           winner = tap.input_pixel * channels + channel;
                       }
                       use(args.in<T>(last_input), sums, winner, pixel * channels + channel);
                     }
                   });
                 });
}

template <class Op>
Kernel plan_select(const Op& op, const KernelRequest& request) {
  return plan_winners(op.window, request, [](auto values, double* y, int64_t i, int64_t o) { y[o] = values[i]; });
}

Kernel plan_max_pool_grad(const prim::MaxPoolGrad& op, const KernelRequest& request) {
  return plan_winners(op.window, request, [](auto dy, double* dx, int64_t i, int64_t o) { dx[i] += dy[o]; });
}

Kernel plan_averages(const prim::Window& window, const Shape& shape, const Spec& output, bool backward) {
  return summing(output, [=](const auto* values, const KernelArgs&, double* sums) {
    const int64_t channels = shape.back();
    for_each_window(window, shape, [&](int64_t pixel, const std::vector<Tap>& taps) {
      for (const Tap& tap : taps) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          const int64_t i = tap.input_pixel * channels + channel, o = pixel * channels + channel;
          sums[backward ? i : o] += values[backward ? o : i] / static_cast<double>(taps.size());
        }
      }
    });
  });
}

}  // namespace

void add_window_kernels(KernelTable& table) {
  table.add<prim::Conv>(plan_conv);
  table.add<prim::ConvInputGrad>(plan_conv_input_grad);
  table.add<prim::ConvKernelGrad>(plan_conv_kernel_grad);
  table.add<prim::MaxPool>(plan_select<prim::MaxPool>);
  table.add<prim::MaxPoolSelect>(plan_select<prim::MaxPoolSelect>);
  table.add<prim::MaxPoolGrad>(plan_max_pool_grad);
  table.add<prim::AveragePool>([](const prim::AveragePool& op, const KernelRequest& request) {
    return plan_averages(op.window, request.inputs[0].shape, request.outputs[0], false);
  });
  table.add<prim::AveragePoolGrad>([](const prim::AveragePoolGrad& op, const KernelRequest& request) {
    return plan_averages(op.window, op.input_shape, request.outputs[0], true);
  });
}

}  // namespace lamina::reference
