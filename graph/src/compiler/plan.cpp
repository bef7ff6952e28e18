#include "compiler/plan.h"

#include <algorithm>

#include "base/cancellation.h"
#include "compiler/plan_timer.h"

namespace lamina::detail {
namespace {

thread_local void (*between_kernels)() = nullptr;

template <class RunKernel>
void run_steps(const std::vector<Plan::Step>& steps, void* const* pointers, std::byte* arena, RunKernel run_kernel) {
  for (const Plan::Step& step : steps) {
    void* const* inputs = pointers + step.first_place;
    try {
      run_kernel(step.kernel, {inputs, inputs + step.input_count, arena + step.scratch_offset});
    } catch (Error& error) {
      add_node_context(error, *step.op, step.origin);
      throw;
    }
    if (between_kernels != nullptr) between_kernels();
    // What has run to its end is not cancelled.
    if (&step != &steps.back()) CancelWatch::check();
  }
}

}  // namespace

void call_between_kernels(void (*hook)()) { between_kernels = hook; }

void Plan::run(std::span<void* const> input_data, std::span<void* const> result_data, std::byte* arena) const {
  std::vector<void*> host_table(accelerator != nullptr ? (arena_bytes - table_offset) / sizeof(void*) : 0);
  void** const pointers = accelerator != nullptr ? host_table.data() : reinterpret_cast<void**>(arena + table_offset);
  void** const bases = pointers + places.size();
  bases[0] = arena;
  void** next = std::copy(input_data.begin(), input_data.end(), bases + 1);
  next = std::copy(result_data.begin(), result_data.end(), next);
  for (const Buffer& constant : constants) *next++ = constant.get();
  for (size_t i = 0; i < places.size(); ++i)
    pointers[i] = static_cast<std::byte*>(bases[places[i].base]) + places[i].offset;

  CancelWatch::check();
  if (!PlanTimer::is_wanted())
    return run_steps(steps, pointers, arena, [](const Kernel& kernel, const KernelArgs& args) { kernel.run(args); });
  PlanTimer timer(*this);
  run_steps(steps, pointers, arena, [&](const Kernel& kernel, const KernelArgs& args) {
    if (accelerator != nullptr) return timer.add_kernel(accelerator->seconds_of([&] { kernel.run(args); }));
    kernel.run(args);
    timer.end_kernel();
  });
}

}  // namespace lamina::detail
