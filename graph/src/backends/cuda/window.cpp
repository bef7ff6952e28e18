// Plans the kernels of kernels/window.h.

#include "backends/cuda/window.h"

#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"
#include "ops/conv.h"
#include "ops/pool.h"

namespace lamina::cuda {
namespace {

// Each tap of a group takes registers.
constexpr int64_t most_grouped_taps = 9;

Shapes window_shapes(const KernelRequest& request, const prim::Window& window, const Shape& input) {
  return Shapes(request, reach_of(window, input)).count("channels", input.back()).member(window_members(window, input));
}

Kernel plan_convolution(const KernelRequest& request) {
  const Convolution convolution = Convolution::of(request.op, request.inputs, request.outputs[0]).value();
  const int64_t filters = convolution.kernel.back(), groups = convolution.x.back() / convolution.group_channels();
  const Shapes shapes = window_shapes(request, convolution.window, convolution.x)
                            .count("filters", filters)
                            .count("group_channels", convolution.group_channels())
                            .count("group_filters", filters / groups);
  if (convolution.direction != Convolution::Direction::kernel_grad) {
    const bool is_forward = convolution.direction == Convolution::Direction::forward;
    return launching(one_loop(request, shapes, is_forward ? "Conv<Shapes>" : "ConvInputGrad<Shapes>"), request);
  }
  int64_t tap_group = request.outputs[0].dtype == DType::float32 ? most_grouped_taps : 1;
  while (taps_of(convolution.window) % tap_group != 0) --tap_group;
  const Layout layout(convolution.kernel.elements() / tap_group, convolution.y.elements() / filters, true, true);
  return launching(reduction(shapes.text(), format_text("ConvKernelGrad<Shapes, {}>", tap_group), layout, tap_group,
                             scratch_slot(request)),
                   request);
}

template <class Pool>
void add_pool(KernelTable& table, const char* part) {
  table.add<Pool>([part](const Pool& op, const KernelRequest& request) {
    const Shape& input = (std::same_as<Pool, prim::AveragePoolGrad> ? request.outputs : request.inputs)[0].shape;
    return launching(one_loop(request, window_shapes(request, op.window, input), part), request);
  });
}

}  // namespace

int64_t taps_of(const prim::Window& window) { return Shape(window.sizes.begin(), window.sizes.end()).elements(); }

int64_t readers_of(const prim::Window& window) {
  int64_t readers = 1;
  for (size_t i = 0; i < window.sizes.size(); ++i)
    readers *= divide_up(window.sizes[i], window.dilations[i] == 1 ? window.strides[i] : 1);
  return readers;
}

int64_t reach_of(const prim::Window& window, const Shape& input) {
  int64_t reach = taps_of(window);
  for (const prim::WindowAxis& axis : window.axes(input))
    reach = std::max(reach, (axis.output + 1) * axis.stride + axis.size * axis.dilation + axis.pad_before);
  return reach;
}

std::string window_members(const prim::Window& window, const Shape& input) {
  std::vector<std::string> axes;
  for (const prim::WindowAxis& axis : window.axes(input)) {
    axes.push_back(
        format_text("{{{}}}", Ints{axis.input, axis.output, axis.size, axis.stride, axis.dilation, axis.pad_before}));
  }
  return format_text(
      "enum : int {{ rank = {} }}; enum : Index {{ taps = {}, readers = {} }}; "
      "static Axis axis(int i) {{ constexpr Axis all[] = {{{}}}; return all[i]; }}",
      axes.size(), taps_of(window), readers_of(window), axes);
}

std::optional<Convolution> Convolution::of(const Op& op, const Specs& inputs, const Spec& output) {
  if (const auto* conv = op.as<prim::Conv>())
    return Convolution{Direction::forward, conv->window, inputs[0].shape, inputs[1].shape, output.shape};
  if (const auto* conv = op.as<prim::ConvInputGrad>())
    return Convolution{Direction::input_grad, conv->window, output.shape, inputs[1].shape, inputs[0].shape};
  if (const auto* conv = op.as<prim::ConvKernelGrad>())
    return Convolution{Direction::kernel_grad, conv->window, inputs[0].shape, output.shape, inputs[1].shape};
  return {};
}

void add_window_kernels(KernelTable& table) {
  for (const char* name : {prim::Conv::name, prim::ConvInputGrad::name, prim::ConvKernelGrad::name})
    table.add(name, plan_convolution);
  add_pool<prim::AveragePool>(table, "AveragePool<Shapes, false>");
  add_pool<prim::AveragePoolGrad>(table, "AveragePool<Shapes, true>");
}

}  // namespace lamina::cuda
