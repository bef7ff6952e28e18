#include "core/losses/loss_facts.h"

namespace lamina::detail {
namespace {

/// Null if the loss lacks it.
Config loss_argument(const Loss& loss, const char* name) {
  const Config arguments = loss.config().is_map() ? loss.config().arguments() : Config();
  return arguments.find(name) != nullptr ? arguments.at(name) : Config();
}

}  // namespace

std::string class_of(const Loss& loss) { return loss.config().is_null() ? "" : loss.config().class_name(); }
bool is_built_in(const Loss& loss) { return loss.config().is_map() && !loss_argument(loss, "reduction").is_null(); }

bool takes_logits(const Loss& loss) { return loss_argument(loss, "from_logits") == Config(true); }

bool takes_probabilities(const Loss& loss) {
  const std::string name = class_of(loss);
  return (name.ends_with("Crossentropy") && loss_argument(loss, "from_logits") == Config(false)) ||
         name == "CategoricalGeneralizedCrossEntropy" || name == "KLDivergence";
}

bool is_hinge(const Loss& loss) { return class_of(loss).ends_with("Hinge"); }

bool is_binary_crossentropy(const Loss& loss) {
  return class_of(loss) == "BinaryCrossentropy" || class_of(loss) == "BinaryFocalCrossentropy";
}

std::optional<int> class_axis_of(const Loss& loss) {
  // CTC's labels do not line up with its steps.
  if (class_of(loss) == "CTC") return {};
  if (loss.traits().class_axis || !class_of(loss).starts_with("Categorical")) return loss.traits().class_axis;
  const Config axis = loss_argument(loss, "axis");
  return axis.is_number() ? static_cast<int>(axis.as_integer()) : -1;
}

}  // namespace lamina::detail
