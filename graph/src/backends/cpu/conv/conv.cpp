#include "backends/cpu/conv/blank_windows.h"
#include "backends/cpu/conv/correlation.h"
#include "backends/cpu/conv/depth_multiplier.h"
#include "backends/cpu/conv/depthwise.h"
#include "backends/cpu/conv/paired_conv.h"
#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/rules/fused_ops.h"
#include "backends/cpu/runtime/kernels.h"

namespace lamina::cpu {
namespace {

/// Chooses the method for a convolution. `constant` is the kernel's value, or undefined.
ConvolverPtr choose_convolver(Direction direction, const Volume& volume, const Shape& kernel,
                              const EpilogueSteps& steps, const Tensor& constant, ScratchLayout& layout) {
  if (const std::optional<Volume> repeated = repeated_volume(volume, kernel)) {
    const EpilogueSteps inner_steps = direction == Direction::forward ? steps : EpilogueSteps();
    return with_repeats(direction, volume, kernel.back(),
                        choose_convolver(direction, *repeated, kernel, inner_steps, constant, layout), layout);
  }
  if (auto depthwise = plan_depthwise(direction, volume, kernel); depthwise != nullptr && !steps.addend && !steps.gate)
    return depthwise;
  if (const std::optional<WinogradTiles> tiles = WinogradTiles::of(direction, volume, kernel)) {
    const ConvolverPtr winograd = plan_winograd(direction, *tiles, constant, layout);
    return direction == Direction::forward ? with_exact_blanks(winograd, volume, kernel.back(), layout) : winograd;
  }
  if (auto paired = plan_paired_conv(direction, volume, kernel, steps, constant, layout)) return paired;
  return std::make_shared<Correlation>(direction, volume, kernel, constant, layout);
}

/// Gives null where no method applies.
ConvolverPtr plan_convolver(Direction direction, const prim::Window& window, const EpilogueSteps& steps,
                            const KernelRequest& request, ScratchLayout& layout) {
  const Spec& source = request.inputs[0];
  const Spec& kernel = request.inputs[1];
  const Spec& result = request.outputs[0];
  const std::optional<Volume> volume = Volume::of(window, (direction == Direction::forward ? source : result).shape);
  if (!volume || elements(source) == 0 || elements(kernel) == 0 || elements(result) == 0) return {};
  return choose_convolver(direction, *volume, kernel.shape, steps, constant_input(request, 1), layout);
}

template <class Product>
std::optional<Kernel> plan_fused(const Fused<Product>& op, const KernelRequest& request) {
  constexpr Direction direction = std::same_as<Product, prim::Conv> ? Direction::forward : Direction::backward;
  ScratchLayout layout;
  const ConvolverPtr convolver = plan_convolver(direction, op.product.window, op.steps, request, layout);
  if (convolver == nullptr) return {};
  return kernel_of(convolver, op.steps, layout);
}

template <class Product>
std::optional<Kernel> plan_plain(const Product& op, const KernelRequest& request) {
  return plan_fused<Product>({.product = op}, request);
}

std::optional<Kernel> plan_with_statistics(const ConvWithStatistics& op, const KernelRequest& request) {
  ScratchLayout layout;
  const ConvolverPtr convolver = plan_convolver(Direction::forward, op.conv.window, {}, request, layout);
  if (convolver == nullptr) return {};
  return kernel_of(convolver, op, request, layout);
}

}  // namespace

void add_conv_kernels(KernelTable& table) {
  table.add<prim::Conv>(DType::float32, plan_plain<prim::Conv>);
  table.add<prim::ConvInputGrad>(DType::float32, plan_plain<prim::ConvInputGrad>);
  table.add<Fused<prim::Conv>>(DType::float32, plan_fused<prim::Conv>);
  table.add<Fused<prim::ConvInputGrad>>(DType::float32, plan_fused<prim::ConvInputGrad>);
  table.add<ConvWithStatistics>(DType::float32, plan_with_statistics);
}

}  // namespace lamina::cpu
