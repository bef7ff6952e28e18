#include "core/fit/fit_data.h"

#include <algorithm>

#include "core/datasets/dataset_state.h"

namespace lamina::detail {

bool is_shuffled(const Dataset& data, bool shuffle) {
  return data.state().shuffles || (shuffle && !data.state().batch_size);
}

void require_fitting(const Dataset& data, int batch_size, const Tensors& sample_weight) {
  require(sample_weight.empty(), "a Dataset has its own 'sample_weight', so the options cannot have one.");
  const int own = data.state().batch_size.value_or(batch_size);
  require(batch_size == own || batch_size == BatchOptions().batch_size,
          "'batch_size' is {}, but the Dataset has batches of {}.", batch_size, own);
}

EpochBatches::EpochBatches(int epoch, int64_t batches, std::optional<int> steps_per_epoch) {
  const int64_t steps = steps_per_epoch ? *steps_per_epoch : batches;
  const int64_t epochs_per_pass = (batches + steps - 1) / steps;
  pass = static_cast<int>(epoch / epochs_per_pass);
  first = epoch % epochs_per_pass * steps;
  count = std::min(steps, batches - first);
}

}  // namespace lamina::detail
