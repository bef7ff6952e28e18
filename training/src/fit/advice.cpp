#include "fit/advice.h"

#include <lamina/graph/detail/team.h>
#include <lamina/io/detail/json.h>

#include <algorithm>

#include "model/model_state.h"

namespace lamina::detail {
namespace {

bool has_argument(const Config& object, const char* name, const Config& value) {
  const Config arguments = object.arguments();
  return arguments.find(name) != nullptr && arguments.at(name) == value;
}

bool is_binary(const std::optional<Loss>& loss) { return loss && loss->config().class_name().starts_with("Binary"); }

/// Notes the first value outside `low` to `high`, and tells whether there is one.
bool note_outside(const Tensor& array, const Config& source, int64_t first_row, float low, float high,
                  std::string_view consequence, Advice& advice) {
  if (array.dtype() != DType::float32) return false;
  const std::span<const float> values = array.values<float>();
  const auto odd =
      std::find_if(values.begin(), values.end(), [&](float value) { return !(value >= low && value <= high); });
  if (odd == values.end()) return false;
  const int64_t row = first_row + (odd - values.begin()) / (std::ssize(values) / array.shape()[0]);
  advice.push_back(
      format_text("{}: row {} of {} holds {}, {}.", source.where(), row, source.as_text(), *odd, consequence));
  return true;
}

bool note_unless_finite(const Tensor& array, const Config& source, int64_t first_row, Advice& advice) {
  constexpr float largest = std::numeric_limits<float>::max();
  return note_outside(array, source, first_row, -largest, largest, "which will most likely make the loss NaN", advice);
}

}  // namespace

void advise_on_activations(const Model& model, const Location& where, Advice& advice) {
  for (const Objective::Output& output : steps_of(model).objective.outputs()) {
    if (!output.loss || !has_argument(output.loss->config(), "from_logits", false)) continue;
    for (const Layer& layer : model.layers()) {
      if (layer.name() != output.name || !has_argument(layer.config(), "activation", "linear")) continue;
      advice.push_back(format_text(
          "{}: the loss takes probabilities, but '{}' has no activation. Give it `activation: {}`, or write the loss "
          "as `{{{}: {{from_logits: true}}}}`.",
          where, output.name, is_binary(output.loss) ? "sigmoid" : "softmax", output.loss->config().class_name()));
    }
  }
}

void advise_on_values(const Model& model, const Data& data, const Config& section, Advice& advice, int64_t first_row) {
  const std::vector<Config> x = section.at("x").one_or_more();
  const std::vector<Config> y = data.y.empty() ? std::vector<Config>() : section.at("y").one_or_more();
  for (size_t i = 0; i < x.size(); ++i) note_unless_finite(data.x.at(i), x[i], first_row, advice);
  for (size_t i = 0; i < y.size(); ++i) {
    if (!note_unless_finite(data.y.at(i), y[i], first_row, advice) &&
        is_binary(steps_of(model).objective.outputs().at(i).loss))
      note_outside(data.y[i], y[i], first_row, 0, 1, "but binary cross-entropy is meant for targets from 0 to 1",
                   advice);
  }
}

Advice advice_of_all_ranks(const Advice& own) {
  Advice all;
  together([&] {
    for (const std::string& list : from_all_ranks(io::to_json(write_value(own)))) {
      const Config messages = io::parse_json(list, "");
      for (const Config& message : messages.items()) all.push_back(message.as_text());
    }
  });
  return all;
}

}  // namespace lamina::detail
