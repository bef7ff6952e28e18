#include "fit/fit_data.h"

#include <algorithm>

#include "datasets/dataset_state.h"

namespace lamina::detail {

const Loss::Traits& traits_of(const OutputLosses& losses, size_t output) {
  static const Loss::Traits none;
  const std::optional<Loss>* loss = output < losses.size() ? &losses[output] : nullptr;
  return loss != nullptr && loss->has_value() ? loss->value().traits() : none;
}

int64_t target_width(const Tensor& targets) { return targets.rank() > 1 ? int64_t{targets.shape().back()} : 1; }

bool is_shuffled(const Dataset& data, bool shuffle) {
  return data.state().shuffles || (shuffle && !data.state().batch_size);
}

EpochBatches::EpochBatches(int epoch, int64_t batches, std::optional<int> steps_per_epoch) {
  const int64_t steps = steps_per_epoch ? *steps_per_epoch : batches;
  const int64_t epochs_per_pass = (batches + steps - 1) / steps;
  pass = static_cast<int>(epoch / epochs_per_pass);
  first = epoch % epochs_per_pass * steps;
  count = std::min(steps, batches - first);
}

}  // namespace lamina::detail
