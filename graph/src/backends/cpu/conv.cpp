#include "backends/cpu/correlation.h"
#include "backends/cpu/fused_ops.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/moments.h"

namespace lamina::cpu {
namespace {

using Direction = Correlation::Direction;

std::optional<Correlation> plan_correlation(Direction direction, const prim::Window& window,
                                            const KernelRequest& request, ScratchLayout& layout) {
  const Spec& source = request.inputs[0];
  const Spec& kernel = request.inputs[1];
  const Spec& result = request.outputs[0];
  const std::optional<Volume> volume = Volume::of(window, (direction == Direction::forward ? source : result).shape);
  if (!volume) return {};
  if (elements(source) == 0 || elements(kernel) == 0 || elements(result) == 0) return {};
  return Correlation(direction, *volume, kernel.shape, layout);
}

template <class Product>
std::optional<Kernel> plan_fused(const Fused<Product>& op, const KernelRequest& request) {
  constexpr Direction direction = std::same_as<Product, prim::Conv> ? Direction::forward : Direction::backward;
  ScratchLayout layout;
  std::optional<Correlation> correlation = plan_correlation(direction, op.product.window, request, layout);
  if (!correlation) return {};
  auto run = [correlation = std::move(*correlation), steps = op.steps](const KernelArgs& args) {
    correlation.run({args.in<float>(0), args.in<float>(1), args.out<float>(), steps.bind(args), args.scratch},
                    [](const Correlation::Piece&) {});
  };
  return Kernel{.run = std::move(run), .scratch_bytes = layout.bytes()};
}

template <class Product>
std::optional<Kernel> plan_plain(const Product& op, const KernelRequest& request) {
  return plan_fused<Product>({.product = op}, request);
}

std::optional<Kernel> plan_with_statistics(const ConvWithStatistics& op, const KernelRequest& request) {
  ScratchLayout layout;
  std::optional<Correlation> correlation = plan_correlation(Direction::forward, op.conv.window, request, layout);
  if (!correlation) return {};

  // Each band is a slice of the moments.
  const Shape& y = request.outputs[0].shape;
  const Bands& bands = correlation->bands();
  std::vector<int64_t> bounds;
  for (int64_t index = 0; index < bands.count(); ++index) bounds.push_back(bands.first_point(bands[index]));
  bounds.push_back(rows_of(request.outputs[0]));
  Moments moments(std::move(bounds), y.back(), op.statistics.epsilon, layout);

  auto run = [correlation = std::move(*correlation), moments = std::move(moments),
              has_bias = request.inputs.size() > 3](const KernelArgs& args) {
    const Epilogue epilogue{.bias = has_bias ? args.in<float>(3) : nullptr};
    correlation.run({args.in<float>(0), args.in<float>(1), args.out<float>(), epilogue, args.scratch},
                    [&](const Correlation::Piece& piece) {
                      moments.measure(args.out<float>(), piece.band, piece.first_channel, piece.channels, args.scratch);
                    });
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
