#include "run/settings/catalog.h"

#include <lamina/layers/activations.h>
#include <lamina/training/callbacks.h>
#include <lamina/training/metrics.h>

#include <algorithm>

namespace lamina::detail {

std::vector<ClassFamily> class_families() {
  return {{"layer", layer_registry().classes()},
          {"activation", activation_registry().classes()},
          {"initializer", initializer_registry().classes()},
          {"regularizer", regularizer_registry().classes()},
          {"constraint", constraint_registry().classes()},
          {"optimizer", optimizer_registry().classes()},
          {"schedule", schedule_registry().classes()},
          {"loss", loss_registry().classes()},
          {"metric", metric_registry().classes()},
          {"callback", callback_registry().classes()}};
}

bool is_default_argument(const std::vector<ClassFamily>& families, const std::string& class_name,
                         const std::string& name, const Config& value) {
  return std::ranges::any_of(families, [&](const ClassFamily& family) {
    const auto info = std::ranges::find(family.classes, class_name, &ClassInfo::name);
    if (info == family.classes.end() || !info->arguments) return false;
    const ArgumentList& arguments = *info->arguments;
    const auto argument = std::ranges::find(arguments, name, &Argument::name);
    return argument != arguments.end() && !argument->is_required && argument->default_value == value;
  });
}

}  // namespace lamina::detail
