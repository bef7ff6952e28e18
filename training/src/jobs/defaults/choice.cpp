#include "jobs/defaults/choice.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/yaml.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace lamina::detail {

std::string head_name(const TargetHead& head, std::set<std::string>& taken) {
  std::string name = head.column;
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; }, '_');
  // Inputs and layers without a name take names of these kinds.
  if (name.empty() || name.starts_with("input") || name.starts_with("dense")) name = "target_" + name;
  while (!taken.insert(name).second) name += "_output";
  return name;
}

bool Problem::has_numbers() const {
  return std::ranges::any_of(heads, [](const TargetHead& head) { return head.activation == "linear"; });
}

Problem Problem::with_small_validation() const {
  // Fifty rows tell well enough when to stop, and the model gains from each row that it may train on.
  constexpr int64_t fewest_rows = 500, fewest_rows_of_class = 10;
  Problem problem = *this;
  // Each class gives its own tenth, which must not round to nothing.
  if (fit.find("validation_split") == nullptr && rows >= std::max(fewest_rows, heads[0].units * fewest_rows_of_class))
    problem.rule.fraction = std::min(rule.fraction, 0.1);
  return problem;
}

TrainingSamples Problem::open(const Source& chosen) const { return {chosen, rule}; }

int64_t Problem::training_rows() const {
  const double held_out = rule.fold ? 1.0 / rule.fold->count : rule.fraction;
  return std::max<int64_t>(std::llround(static_cast<double>(rows) * (1 - held_out)), 1);
}

int64_t Problem::fit_setting(const char* key, int64_t chosen) const {
  const Config* given = fit.find(key);
  return given != nullptr && !given->is_null() ? given->as_integer() : chosen;
}

int64_t Problem::steps(int64_t epochs, int64_t batch_size) const {
  const int64_t rows_in_step = fit_setting("batch_size", batch_size);
  const int64_t pass = (training_rows() + rows_in_step - 1) / rows_in_step;
  return fit_setting("epochs", epochs) * std::min(pass, fit_setting("steps_per_epoch", pass));
}

Config config_of(const std::string& yaml) { return decoded_config(encoded(parse_yaml(yaml))); }

void add_heads(Config& model, const std::vector<TargetHead>& heads) {
  std::vector<Config> layers = model.at("layers").items();
  const auto dense_for = [](const TargetHead& head) {
    Config dense = Config::map({{"units", head.units}});
    if (head.activation != "linear") dense.set("activation", head.activation);
    return dense;
  };
  if (heads.size() == 1) {
    layers.push_back(Config::map({{"Dense", dense_for(heads[0])}}));
    model.set("layers", Config::list(std::move(layers)));
    return;
  }
  Config shared = "input";
  if (!layers.empty()) {
    Config arguments = layers.back().arguments();
    if (arguments.find("name") == nullptr) arguments.set("name", "shared");
    shared = arguments.at("name");
    layers.back() = Config::map({{layers.back().class_name(), arguments}});
  }
  std::set<std::string> taken;
  for (const Config& layer : layers) {
    if (const Config name = layer.arguments().take("name"); name.is_text()) taken.insert(name.as_text());
  }
  Config outputs = Config::list();
  for (const TargetHead& head : heads) {
    Config dense = dense_for(head);
    dense.set("inputs", shared);
    outputs.push_back(dense.set("name", head_name(head, taken)));
    layers.push_back(Config::map({{"Dense", dense}}));
  }
  model.set("layers", Config::list(std::move(layers)));
  model.set("outputs", outputs);
}

}  // namespace lamina::detail
