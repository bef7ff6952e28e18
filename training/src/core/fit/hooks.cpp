#include "core/fit/hooks.h"

#include <lamina/graph/internal/distributed.h>
#include <lamina/io/internal/arrays.h>

#include "core/parallel/strategy.h"

namespace lamina::detail {

void notify(const Callbacks& callbacks, Hook hook, Progress& progress) {
  const Alone alone;
  for (const std::shared_ptr<Callback>& callback : callbacks) {
    if (takes_part(*callback)) ((*callback).*hook)(progress);
  }
}

bool takes_part(const Callback& callback) {
  return !is_follower() || dynamic_cast<const FileWriter*>(&callback) == nullptr;
}

void require_callbacks(const Callbacks& callbacks) {
  for (size_t i = 0; i < callbacks.size(); ++i) require(callbacks[i] != nullptr, "callbacks[{}] is null.", i);
}

void require_inputs_kept(const FitPlan& plan, const Callbacks& callbacks, const std::vector<std::string>& inputs) {
  if (is_follower()) return;
  for (const std::string& file : plan.files) io::require_not_input(file, inputs);
  for (const std::shared_ptr<Callback>& callback : callbacks) {
    const auto* writer = dynamic_cast<const FileWriter*>(callback.get());
    if (writer == nullptr) continue;
    for (const std::string& file : writer->files_in_the_way()) io::require_not_input(file, inputs);
  }
}

}  // namespace lamina::detail
