#include "core/fit/class_weights.h"

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/datasets/dataset_state.h"
#include "core/encoding/categories.h"

namespace lamina {
namespace detail {
namespace {

/// The class of each row or step.
Tensor labels_of(const Tensor& targets, const Loss::Traits& traits) {
  if (traits.class_axis) {
    const int axis = *traits.class_axis;
    const bool has_class_axis = axis > 0 && axis < targets.rank() && targets.shape()[axis] == 1;
    return has_class_axis ? ops::squeeze(targets, axis) : targets;
  }
  const Tensor numbers = ops::cast(targets, DType::float32);
  if (target_width(targets) > 1) return ops::argmax(numbers);
  std::vector<int32_t> labels;
  for (const float value : numbers.values<float>()) {
    require(std::abs(value) < 1e9, "'class_weight' needs targets that are classes, but one is {}.", value);
    labels.push_back(static_cast<int32_t>(std::nearbyint(value)));
  }
  return tensor(labels, targets.shape());
}

/// Each class that occurs gets the same total weight, and the mean weight is 1.
std::map<int, double> balanced_weights(std::map<int, double> counts, const Loss::Traits& traits) {
  if (traits.ignore_class) counts.erase(*traits.ignore_class);
  double total = 0;
  for (const auto& entry : counts) total += entry.second;
  for (auto& entry : counts) entry.second = total / (static_cast<double>(counts.size()) * entry.second);
  return counts;
}

Tensor weights_of(const Tensor& labels, const std::map<int, double>& by_class) {
  std::vector<float> weights;
  weights.reserve(labels.shape().elements());
  for (const int32_t label : labels.values<int32_t>()) {
    const auto found = by_class.find(label);
    weights.push_back(found != by_class.end() ? static_cast<float>(found->second) : 1);
  }
  return tensor(weights, labels.shape());
}

/// Of the sources other than arrays, only masks have a weight for each pixel. It says which pixels have a class.
bool marks_unlabelled_pixels(const Dataset& data, const Data& sample) {
  return data.state().items != nullptr && sample.sample_weight[0].rank() == 3;
}

std::map<int, double> weights_by_class(const Dataset& data, const ClassWeight& class_weight, const Loss::Traits& traits,
                                       bool* finds_class) {
  std::map<int, double> counts;
  const auto count = [&](const Data& piece) {
    const Tensor labels = labels_of(piece.y[0], traits);
    const std::span<const int32_t> numbers = labels.values<int32_t>();
    const std::vector<float> weights =
        piece.sample_weight.empty() ? std::vector<float>() : piece.sample_weight[0].to_vector<float>();
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (weights.empty() || weights[i] != 0) ++counts[numbers[i]];
    }
  };
  for_each_piece(data, count, false);
  if (class_weight.balanced) return balanced_weights(counts, traits);
  for (const auto& [label, weight] : class_weight.weights) {
    require(weight >= 0 && std::isfinite(weight), "the 'class_weight' of class {} must be at least 0, got {}.", label,
            weight);
  }
  const bool has_class =
      std::ranges::any_of(class_weight.weights, [&](const auto& entry) { return counts.contains(entry.first); });
  require(has_class || finds_class != nullptr, no_class_named);
  if (has_class && finds_class != nullptr) *finds_class = true;
  return class_weight.weights;
}

}  // namespace

ClassWeight by_class_number(const ClassWeight& given, const std::vector<std::string>& names) {
  ClassWeight result = given;
  const auto is_number = [](const std::string& name) { return name.find_first_not_of("+-.0123456789") == name.npos; };
  std::map<std::string, double> named = std::exchange(result.named, {});
  // Where a class is called by a number, a key that is one must be a name too.
  if (std::ranges::any_of(names, is_number) && !FirstDefaults::apply()) {
    for (const auto& [label, weight] : std::exchange(result.weights, {})) named[to_text(label)] = weight;
  }
  const Categories classes(names);
  for (const auto& [name, weight] : named) {
    require(!names.empty(), "these classes have no names, so 'class_weight' needs their numbers; got {}.",
            io::excerpt(name));
    const std::optional<int32_t> found = classes.find_typed(name);
    require(found.has_value(), "'class_weight' names {}, which is no class.{}", io::excerpt(name),
            suggest(name, names));
    require(result.weights.emplace(found.value_or(0), weight).second, "'class_weight' gives the class {} twice.",
            io::excerpt(name));
  }
  return result;
}

Dataset with_class_weights(const Dataset& data, const ClassWeight& class_weight, const OutputLosses& losses,
                           bool* finds_class) {
  if (!class_weight.balanced && class_weight.weights.empty()) return data;
  const Data sample = data.read(Ints{0});
  require(sample.sample_weight.empty() || marks_unlabelled_pixels(data, sample),
          "'class_weight' and 'sample_weight' cannot both be given. Multiply the sample weights by their classes'.");
  require(sample.y.size() == 1, "'class_weight' needs one array of targets, got {}. Give a 'sample_weight' for each.",
          sample.y.size());
  const Loss::Traits& traits = traits_of(losses, 0);
  const std::map<int, double> by_class = weights_by_class(data, class_weight, traits, finds_class);
  const auto weighted = [traits, by_class](Data rows) {
    const Tensor weights = weights_of(labels_of(rows.y[0], traits), by_class);
    rows.sample_weight = rows.sample_weight.empty()
                             ? weights
                             : rows.sample_weight[0] * ops::reshape(weights, rows.sample_weight[0].shape());
    return rows;
  };
  const std::optional<Data>& arrays = data.state().arrays;
  DatasetState state = (arrays ? with_arrays(data, weighted(*arrays)) : data.map(weighted)).state();
  // A map would hide that the rows come straight from files, or have a sparse form.
  if (!arrays && (data.state().names || data.state().sparse_input)) {
    state = data.state();
    state.read = [read = data.state().read, weighted](const RowRequest& request, Data& batch) {
      read(request, batch);
      batch = weighted(std::move(batch));
    };
  }
  state.runs_users_code = data.state().runs_users_code;
  Config listed = Config::list();
  for (const auto& [label, weight] : by_class) listed.push_back(format_text("{}: {}", label, weight));
  // The same whether or not the rows are in memory.
  state.identity = [identity = data.state().identity, listed] {
    Config all = identity();
    all.set("class_weight", listed);
    return all;
  };
  return Dataset(std::move(state));
}

}  // namespace detail

ClassWeight::ClassWeight(const char* name) : balanced(true) {
  require(std::string_view(name) == "balanced", "class weights are 'balanced', or a map from classes; got '{}'.", name);
}

ClassWeight ClassWeight::from_config(const Config& config) {
  if (config.is_text()) return located(config.where(), [&] { return ClassWeight(config.as_text().c_str()); });
  ClassWeight result;
  for (const std::string& key : config.keys()) {
    int label = 0;
    const std::errc error = std::from_chars(key.data(), key.data() + key.size(), label).ec;
    const double weight = config.at(key).as_real();
    if (error == std::errc() && to_text(label) == key) {
      result.weights[label] = weight;
    } else {
      result.named[key] = weight;
    }
  }
  return result;
}

}  // namespace lamina
