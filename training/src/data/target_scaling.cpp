#include "data/target_scaling.h"

#include <lamina/io/internal/text.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/network.h>

#include <algorithm>
#include <cmath>

#include "core/losses/distance_losses.h"
#include "core/model/model_state.h"

namespace lamina::detail {
namespace {

/// The places of an output's columns among the targets. Empty unless all are numbers.
Ints number_columns(const Model& model, const Encoding& encoding, size_t output) {
  const size_t outputs = model.outputs().size(), count = encoding.targets.size();
  if (outputs > 1 && count != outputs) return {};
  const Ints columns = outputs > 1 ? Ints{static_cast<int64_t>(output)} : numbers_below(std::ssize(encoding.targets));
  const bool has_classes = std::ranges::any_of(columns, [&](int64_t i) { return encoding.targets[i].is_category(); });
  return has_classes ? Ints() : columns;
}

/// How many of an output's scales each of its columns has. One column's only scale serves all of its horizons.
size_t scales_of_each(const Ints& columns, const Encoding& encoding) {
  return columns.size() > 1 ? encoding.horizons() : 1;
}

/// A Dense that has been loaded or trained, or was given a bias, is in the target's unit already.
bool ends_in_new_linear_dense(const Model& model, size_t output) {
  const std::optional<Layer> last = last_layer_of(model, output);
  if (!last || last->class_name() != "Dense" || !last->trainable() || heritage_of(*last).is_loaded) return false;
  if (last->config().arguments().at("activation") != Config("linear")) return false;
  const Variables weights = last->weights();
  if (weights.size() < 2) return optimizer_of(model) == nullptr || model.optimizer().iterations().item<int64_t>() == 0;
  return std::ranges::all_of(weights[1].to_vector<double>(), [](double bias) { return bias == 0; });
}

/// Then a column has most likely just been renamed.
bool are_alike(const TargetScale& old, const TargetScale& now) {
  if (old.scale.size() != now.scale.size() || old.offset.size() != now.offset.size()) return false;
  return std::ranges::all_of(numbers_below(std::ssize(now.scale)), [&](int64_t i) {
    return std::abs(now.offset[i] - old.offset[i]) <= old.scale[i] && now.scale[i] <= 3 * old.scale[i] &&
           old.scale[i] <= 3 * now.scale[i];
  });
}

}  // namespace

void standardize_targets(const Model& model, const Encoding& encoding, const Tensors& targets, Advice& advice) {
  const OutputLosses losses = losses_of(model);
  const std::vector<ColumnEncoding> learned = encoding_of(model).value_or(Encoding()).targets;
  for (size_t output = 0; output < losses.size(); ++output) {
    const Ints columns = number_columns(model, encoding, output);
    const std::optional<Loss>& loss = losses[output];
    const TargetScale old = target_scale_of(model, output);
    const bool has_another_target =
        !old.scale.empty() && learned.size() == encoding.targets.size() && std::ranges::any_of(columns, [&](int64_t i) {
          return io::folded(learned[i].name) != io::folded(encoding.targets[i].name);
        });
    if (columns.empty() || !loss || !is_distance(*loss) ||
        !(has_another_target || ends_in_new_linear_dense(model, output)) ||
        model.outputs()[output].shape().back() != std::ssize(columns) * encoding.horizons())
      continue;
    const size_t each = scales_of_each(columns, encoding);
    TargetScale scale;
    bool varies = false;
    for (const int64_t column : columns) {
      const std::vector<double> values = targets[column].to_vector<double>();
      const auto count = static_cast<double>(values.size());
      double sum = 0, squares = 0;
      for (const double value : values) sum += value;
      for (const double value : values) squares += std::pow(value - sum / count, 2);
      const bool is_constant = std::ranges::count(values, values[0]) == std::ssize(values);
      varies |= !is_constant;
      // Keras holds both as float32.
      scale.scale.insert(scale.scale.end(), each, is_constant ? 1 : static_cast<float>(std::sqrt(squares / count)));
      scale.offset.insert(scale.offset.end(), each, static_cast<float>(sum / count));
    }
    if (!varies || (has_another_target && are_alike(old, scale))) continue;
    set_target_scale(model, output, scale);
    if (has_another_target)
      advice.push_back(format_text("the output '{}' has learned another target, so it takes this one's scale.",
                                   model.output_names()[output]));
  }
}

void copy_target_scales(const Model& from, Encoding& to) {
  for (size_t output = 0; output < from.outputs().size(); ++output) {
    const Ints columns = number_columns(from, to, output);
    const TargetScale scale = target_scale_of(from, output);
    const size_t each = scales_of_each(columns, to);
    const bool is_scaled = scale.scale.size() == columns.size() * each && scale.offset.size() == scale.scale.size();
    for (size_t i = 0; i < columns.size(); ++i) {
      to.targets[columns[i]].center = is_scaled ? scale.offset[i * each] : 0;
      to.targets[columns[i]].scale = is_scaled ? scale.scale[i * each] : 1;
    }
  }
}

void copy_target_scales(const Encoding& from, const Model& to) {
  for (size_t output = 0; output < to.outputs().size(); ++output) {
    TargetScale scale;
    bool is_scaled = false;
    const Ints columns = number_columns(to, from, output);
    for (const int64_t i : columns) {
      scale.scale.insert(scale.scale.end(), scales_of_each(columns, from), from.targets[i].scale);
      scale.offset.insert(scale.offset.end(), scales_of_each(columns, from), from.targets[i].center);
      is_scaled |= from.targets[i].scale != 1 || from.targets[i].center != 0;
    }
    if (!is_scaled) scale = {};
    const TargetScale own = target_scale_of(to, output);
    if (own.scale != scale.scale || own.offset != scale.offset) set_target_scale(to, output, scale);
  }
}

}  // namespace lamina::detail
