#include "backends/cuda/launch.h"

#include "backends/cuda/compiler.h"
#include "backends/cuda/device.h"

namespace lamina::cuda {
namespace {

struct Prepared {
  std::shared_ptr<Function> function;
  unsigned blocks, threads;
  std::vector<uint64_t> extras;

  void run(std::vector<uint64_t> slots) const {
    slots.insert(slots.end(), extras.begin(), extras.end());
    size_t bytes = slots.size() * sizeof(uint64_t);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    std::array<void*, 5> arguments = {CU_LAUNCH_PARAM_BUFFER_POINTER, slots.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                                      CU_LAUNCH_PARAM_END};
    CUlaunchAttribute early_start{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .pad = {}, .value = {}};
    early_start.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig launch{
        blocks, 1, 1, threads, 1, 1, 0, Device::get().stream(), &early_start, kernels_start_early() ? 1U : 0U};
    check(api().cuLaunchKernelEx(&launch, function->loaded(), nullptr, arguments.data()), "launching a kernel");
  }
};

}  // namespace

Kernel launching(const Launches& launches, const KernelRequest& request) {
  const size_t input_count = request.inputs.size(), output_count = request.outputs.size();
  std::vector<Prepared> steps;
  for (const Launch& launch : launches.steps) {
    require(launch.blocks <= INT32_MAX, "its tensors are too large for a GPU.");
    if (launch.blocks == 0) continue;
    const size_t slots = input_count + output_count + 1 + launch.extras.size();
    steps.push_back({Function::of(std::string(request.op.name()), launch.source, launch.threads, slots),
                     static_cast<unsigned>(launch.blocks), static_cast<unsigned>(launch.threads), launch.extras});
  }
  const size_t cleared_bytes = launches.clears_output ? request.outputs[0].bytes() : 0;
  const auto run = [=, tables = launches.tables](const KernelArgs& args) {
    std::vector<uint64_t> slots;
    for (size_t i = 0; i < input_count; ++i) slots.push_back(address_of(args.inputs[i]));
    for (size_t i = 0; i < output_count; ++i) slots.push_back(address_of(args.outputs[i]));
    slots.push_back(address_of(args.scratch));
    const Device::Lock lock;
    Device::get().clear(args.outputs[0], cleared_bytes);
    for (const Prepared& step : steps) step.run(slots);
  };
  return {run, launches.scratch_bytes, launches.in_place};
}

uint64_t fault_address(Checked what, int64_t limit) { return address_of(Device::get().fault_slot(what, limit)); }

}  // namespace lamina::cuda
