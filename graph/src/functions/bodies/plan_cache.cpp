#include "functions/bodies/plan_cache.h"

#include <lamina/graph/device.h>

#include "compiler/kernel_registry.h"

namespace lamina::detail {

std::shared_ptr<const Executable> PlanCache::get(const Program& program, const Tensors& arguments) {
  const std::string& device = current_device();
  const uint64_t version = kernel_registry_version();
  auto entry = entries_.find([&](const Entry& known) {
    return *known.device == device && known.registry_version == version &&
           std::equal(arguments.begin(), arguments.end(), known.arguments.begin(), known.arguments.end(),
                      [](const Tensor& argument, const Spec& spec) { return argument.spec() == spec; });
  });
  if (entry == nullptr) {
    const Specs specs = specs_of(arguments);
    const bool is_on_values = specs.size() == program.graph.inputs.size();
    entry = entries_.add(
        {specs, &device, version,
         std::make_unique<Executable>(is_on_values ? Program{program.graph, {}, {}} : program, specs, device)});
  }
  return {entry, entry->executable.get()};
}

}  // namespace lamina::detail
