#include "core/fit/divergence.h"

#include <lamina/graph/device.h>
#include <lamina/graph/ops.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace lamina::detail {

std::optional<std::string> diverged_weight(const Trainee& trainee) {
  for (const Variable& weight : trainee.weights()) {
    if (!weight.trainable()) continue;
    // The sum alone takes no memory, but may also have overflowed.
    const Tensor values = to_host(weight);
    if (!std::isfinite(ops::sum(values).item<double>()) && ops::sum(values * 0).item<double>() != 0)
      return weight.name();
  }
  return {};
}

std::optional<LossWatch::Divergence> LossWatch::Step::settle() {
  for (Look& look : std::span(looks).first(std::exchange(count, 0))) {
    if (const double value = look.value.get(); !std::isfinite(value)) return Divergence{look.name, value, number};
  }
  return {};
}

void LossWatch::look_at(std::string_view name, const Variable& sum) {
  if (current_.count == current_.looks.size()) current_.looks.emplace_back();
  Look& look = current_.looks[current_.count++];
  look.name = name;
  look.value.request(sum);
}

std::optional<LossWatch::Divergence> LossWatch::end_step(int64_t step) {
  current_.number = step;
  if (std::optional<Divergence> found = settle()) return found;
  const auto is_late = [](const Look& look) { return look.value.is_on_its_way(); };
  if (std::ranges::none_of(std::span(current_.looks).first(current_.count), is_late)) return current_.settle();
  std::swap(current_, earlier_);
  return {};
}

std::optional<LossWatch::Divergence> LossWatch::settle() { return earlier_.settle(); }

}  // namespace lamina::detail
