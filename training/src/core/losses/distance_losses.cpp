#include "core/losses/distance_losses.h"

#include <algorithm>
#include <cmath>

#include "core/losses/loss_facts.h"

namespace lamina::detail {

bool is_distance(const Loss& loss) {
  const std::string name = class_of(loss);
  return name == "MeanSquaredError" || name == "MeanAbsoluteError" || name == "Huber" || name == "LogCosh";
}

double standardizing_factor(const Loss& loss, double deviation) {
  const std::string name = class_of(loss);
  // The loss's slope at an error of one deviation, relative to its slope at 1 for a standardized target.
  double slope = 1;
  if (name == "MeanSquaredError") slope = deviation;
  if (name == "LogCosh") slope = std::tanh(deviation) / std::tanh(1.0);
  if (name == "Huber") slope = std::min(deviation, loss.config().arguments().at("delta").as_real());
  return 1 / (deviation * slope);
}

}  // namespace lamina::detail
