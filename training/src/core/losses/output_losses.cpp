#include "core/losses/output_losses.h"

namespace lamina::detail {

const Loss::Traits& traits_of(const OutputLosses& losses, size_t output) {
  static const Loss::Traits none;
  const std::optional<Loss>* loss = output < losses.size() ? &losses[output] : nullptr;
  return loss != nullptr && loss->has_value() ? loss->value().traits() : none;
}

int64_t target_width(const Tensor& targets) { return targets.rank() > 1 ? int64_t{targets.shape().back()} : 1; }

}  // namespace lamina::detail
