#include "backends/cpu/conv/convolver.h"

#include "backends/cpu/runtime/kernels.h"

namespace lamina::cpu {

Kernel kernel_of(ConvolverPtr convolver, const EpilogueSteps& steps, const ScratchLayout& layout, size_t source_input) {
  auto run = [convolver = std::move(convolver), steps, source_input](const KernelArgs& args) {
    convolver->run({args.in<float>(source_input), args.in<float>(1 - source_input), args.out<float>(), steps.bind(args),
                    args.scratch});
  };
  return {.run = std::move(run), .scratch_bytes = layout.bytes(), .in_place = steps.in_place()};
}

Kernel kernel_of(ConvolverPtr convolver, const ConvWithStatistics& op, const KernelRequest& request,
                 ScratchLayout& layout) {
  std::vector<int64_t> bounds = convolver->band_starts();
  bounds.push_back(rows_of(request.outputs[0]));
  Moments moments(std::move(bounds), request.outputs[0].shape.back(), op.statistics.epsilon, layout);

  auto run = [convolver = std::move(convolver), moments = std::move(moments),
              has_bias = request.inputs.size() > 3](const KernelArgs& args) {
    const Epilogue epilogue{.bias = has_bias ? args.in<float>(3) : nullptr};
    convolver->run({args.in<float>(0), args.in<float>(1), args.out<float>(), epilogue, args.scratch, &moments});
    moments.finish(args.in<float>(2), {args.out<float>(1), args.out<float>(2), args.out<float>(3)}, args.scratch);
  };
  return {.run = std::move(run), .scratch_bytes = layout.bytes()};
}

}  // namespace lamina::cpu
