#include "backends/cpu/correlation.h"
#include "backends/cpu/depthwise.h"
#include "backends/cpu/fused_ops.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/winograd.h"

namespace lamina::cpu {
namespace {

/// Null where no method applies.
std::shared_ptr<const Convolver> plan_convolver(Direction direction, const prim::Window& window,
                                                const EpilogueSteps& steps, const KernelRequest& request,
                                                ScratchLayout& layout) {
  const Spec& source = request.inputs[0];
  const Spec& kernel = request.inputs[1];
  const Spec& result = request.outputs[0];
  const std::optional<Volume> volume = Volume::of(window, (direction == Direction::forward ? source : result).shape);
  if (!volume) return {};
  if (elements(source) == 0 || elements(kernel) == 0 || elements(result) == 0) return {};
  if (auto depthwise = plan_depthwise(direction, *volume, kernel.shape);
      depthwise != nullptr && !steps.addend && !steps.gate)
    return depthwise;
  if (const std::optional<WinogradTiles> tiles = WinogradTiles::of(direction, *volume, kernel.shape))
    return std::make_shared<Winograd>(direction, *tiles, constant_input(request, 1), layout);
  return std::make_shared<Correlation>(direction, *volume, kernel.shape, constant_input(request, 1), layout);
}

template <class Product>
std::optional<Kernel> plan_fused(const Fused<Product>& op, const KernelRequest& request) {
  constexpr Direction direction = std::same_as<Product, prim::Conv> ? Direction::forward : Direction::backward;
  ScratchLayout layout;
  const std::shared_ptr<const Convolver> convolver =
      plan_convolver(direction, op.product.window, op.steps, request, layout);
  if (convolver == nullptr) return {};
  auto run = [convolver, steps = op.steps](const KernelArgs& args) {
    convolver->run({args.in<float>(0), args.in<float>(1), args.out<float>(), steps.bind(args), args.scratch});
  };
  return Kernel{.run = std::move(run), .scratch_bytes = layout.bytes(), .in_place = op.steps.in_place()};
}

template <class Product>
std::optional<Kernel> plan_plain(const Product& op, const KernelRequest& request) {
  return plan_fused<Product>({.product = op}, request);
}

std::optional<Kernel> plan_with_statistics(const ConvWithStatistics& op, const KernelRequest& request) {
  ScratchLayout layout;
  const std::shared_ptr<const Convolver> convolver =
      plan_convolver(Direction::forward, op.conv.window, {}, request, layout);
  if (convolver == nullptr) return {};
  std::vector<int64_t> bounds = convolver->band_starts();
  bounds.push_back(rows_of(request.outputs[0]));
  Moments moments(std::move(bounds), request.outputs[0].shape.back(), op.statistics.epsilon, layout);

  auto run = [convolver, moments = std::move(moments), has_bias = request.inputs.size() > 3](const KernelArgs& args) {
    const Epilogue epilogue{.bias = has_bias ? args.in<float>(3) : nullptr};
    convolver->run({args.in<float>(0), args.in<float>(1), args.out<float>(), epilogue, args.scratch, &moments});
    moments.finish(args.in<float>(2), {args.out<float>(1), args.out<float>(2), args.out<float>(3)}, args.scratch);
  };
  return Kernel{.run = std::move(run), .scratch_bytes = layout.bytes()};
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
