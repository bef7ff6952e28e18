// Convolutions through cuDNN's graph API. It lists axes as batch, channels, space…, whatever their order in memory.

#include "backends/cuda/cudnn_plan.h"
#include "backends/cuda/declined.h"
#include "backends/cuda/device.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/settings.h"
#include "backends/cuda/source.h"
#include "backends/cuda/workspace.h"
#include "base/recent_list.h"

namespace lamina::cuda {
namespace {

using Direction = Convolution::Direction;

// cuDNN holds some lengths in 16 bits.
constexpr int64_t most_extent = 1 << 14;
enum Uid : uint8_t { x_uid = 1, kernel_uid, y_uid };

/// `shape` is dense, with its channels last. cuDNN needs two space axes at least.
Descriptor tensor_of(Uid uid, Shape shape, DType dtype) {
  if (shape.rank() == 3) shape.insert(shape.begin() + 1, 1);
  Ints lengths = lengths_of(shape), strides = strides_of(shape);
  for (Ints* list : {&lengths, &strides}) std::rotate(list->begin() + 1, list->end() - 1, list->end());
  const uint32_t alignment = alignment_of(static_cast<int64_t>(Spec{shape, dtype}.bytes()));
  return CudnnTensor{uid, cudnn_type(dtype), lengths, strides, alignment}.descriptor();
}

int64_t extent_of(const prim::WindowAxis& axis) { return (axis.size - 1) * axis.dilation + 1; }
int64_t pad_after(const prim::WindowAxis& axis) {
  return std::max<int64_t>(0, (axis.output - 1) * axis.stride + extent_of(axis) - axis.input - axis.pad_before);
}

Descriptor sliding_of(std::vector<prim::WindowAxis> axes) {
  if (axes.size() == 1) axes.insert(axes.begin(), {1, 1, 1, 1, 1, 0});
  const auto of_each = [&](const auto& property) {
    Ints values;
    for (const prim::WindowAxis& axis : axes) values.push_back(std::invoke(property, axis));
    return values;
  };
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{std::ssize(axes)})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, of_each(&prim::WindowAxis::pad_before))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, of_each(pad_after))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, of_each(&prim::WindowAxis::dilation))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, of_each(&prim::WindowAxis::stride))
      .finalize();
}

struct DirectionNames {
  const char* work;
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t x, kernel, y, sliding, alpha, beta;
  /// The ids of the op's two inputs and its output.
  std::array<int64_t, 3> uids;
};

const DirectionNames& names_of(Direction direction) {
#define LAMINA_NAMES(way, x, kernel, y)                                                                 \
  CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##x, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##kernel,      \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##y, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_CONV_DESC, \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_BETA
  static constexpr std::array<DirectionNames, 3> all = {{
      {"the convolution",
       CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       LAMINA_NAMES(FORWARD, X, W, Y),
       {x_uid, kernel_uid, y_uid}},
      {"the input's gradient in the convolution",
       CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       LAMINA_NAMES(BWD_DATA, DX, W, DY),
       {y_uid, kernel_uid, x_uid}},
      {"the kernel's gradient in the convolution",
       CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       LAMINA_NAMES(BWD_FILTER, X, DW, DY),
       {x_uid, y_uid, kernel_uid}},
  }};
#undef LAMINA_NAMES
  return all.at(static_cast<size_t>(direction));
}

Descriptor operation_of(const Convolution& convolution, DType dtype) {
  const DirectionNames& names = names_of(convolution.direction);
  // cuDNN takes any strides for a filter, but reads only this order.
  Shape filters_first = convolution.kernel;
  std::rotate(filters_first.begin(), filters_first.end() - 1, filters_first.end());
  return Descriptor(names.operation)
      .set(names.x, tensor_of(x_uid, convolution.x, dtype))
      .set(names.kernel, tensor_of(kernel_uid, filters_first, dtype))
      .set(names.y, tensor_of(y_uid, convolution.y, dtype))
      .set(names.sliding, sliding_of(convolution.window.axes(convolution.x)))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
}

/// Whether the window is one that cuDNN can be told of.
bool has_plain_window(const Convolution& convolution) {
  const std::vector<prim::WindowAxis> axes = convolution.window.axes(convolution.x);
  return !axes.empty() && axes.size() <= 3 && std::ranges::all_of(axes, [](const prim::WindowAxis& axis) {
    return std::max(extent_of(axis), axis.stride) <= most_extent && axis.dilation <= most_extent &&
           std::max(axis.pad_before, pad_after(axis)) < extent_of(axis);
  });
}

/// The engines that gave other numbers than the reference backend, with cuDNN 9.19 on an H100.
Ints errata_for(const Convolution& convolution) {
  if (convolution.direction != Direction::kernel_grad) return {};
  // The first leaves noise in sums that are exact. The second is plainly wrong in two of five cases with unequal pads.
  constexpr int64_t inexact = 17, needs_equal_pads = 1;
  const auto is_even = [](const prim::WindowAxis& axis) { return axis.pad_before == pad_after(axis); };
  if (std::ranges::all_of(convolution.window.axes(convolution.x), is_even)) return {inexact};
  return {inexact, needs_equal_pads};
}

std::optional<Kernel> plan_anew(const Convolution& convolution, DType dtype) {
  const DirectionNames& names = names_of(convolution.direction);
  const std::string work =
      format_text("{} of {} with the kernel {} in {}", names.work, convolution.x, convolution.kernel, dtype);
  if (!has_plain_window(convolution)) {
    warn_of_decline(
        "cuDNN", work,
        format_text("it takes 1 to 3 space axes, windows and strides up to {}, and less padding than a window",
                    most_extent));
    return {};
  }
  const EngineFilter filter = {.needs_full_float32 = dtype == DType::float32 && !settings().tf32,
                               .most_workspace_bytes = workspace_limit(),
                               .errata = errata_for(convolution)};
  const std::optional<CudnnPlan> plan = CudnnPlan::of({operation_of(convolution, dtype)}, filter, work);
  if (!plan) return {};
  const auto run = [plan = *plan, &names](const KernelArgs& args) {
    const Device::Lock lock;
    plan.run(names.uids, std::array{args.inputs[0], args.inputs[1], args.outputs[0]}, args.scratch);
  };
  return Kernel{run, plan->scratch_bytes()};
}

}  // namespace

std::optional<Kernel> plan_with_cudnn(const Convolution& convolution, DType dtype) {
  // A depthwise convolution is bound by memory, and the plain kernel needs no second layout of its weights.
  const bool is_depthwise = convolution.group_channels() == 1 && convolution.x.back() != 1;
  if (!settings().cudnn || is_depthwise) return {};
  using Entry = std::pair<std::string, std::optional<Kernel>>;
  static auto* const known = new detail::RecentList<Entry>(256);
  const std::string key =
      format_text("{} {} {} {} {} {} {}", static_cast<int>(convolution.direction), write_options(convolution.window),
                  convolution.x, convolution.kernel, dtype, settings().tf32, workspace_limit());
  const Device::Lock lock;
  const auto found = known->find([&](const Entry& entry) { return entry.first == key; });
  return (found != nullptr ? found : known->add({key, plan_anew(convolution, dtype)}))->second;
}

}  // namespace lamina::cuda
