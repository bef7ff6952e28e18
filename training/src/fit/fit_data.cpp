#include "fit/fit_data.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "datasets/dataset_state.h"

namespace lamina {
namespace detail {
namespace {

const Loss::Traits& traits_of(const OutputLosses& losses, size_t output) {
  static const Loss::Traits none;
  const std::optional<Loss>* loss = output < losses.size() ? &losses[output] : nullptr;
  return loss != nullptr && loss->has_value() ? loss->value().traits() : none;
}

int64_t width_of(const Tensor& targets) { return targets.rank() > 1 ? int64_t{targets.shape().back()} : 1; }

/// Nothing unless the targets are class numbers, or only 0 and 1.
std::optional<std::set<int64_t>> classes_in(const Tensor& targets, const Loss::Traits& traits) {
  std::set<int64_t> classes;
  if (traits.class_axis) {
    for (const int32_t label : targets.values<int32_t>()) classes.insert(label);
    if (traits.ignore_class) classes.erase(*traits.ignore_class);
    return classes;
  }
  const int64_t width = width_of(targets);
  const Tensor numbers = ops::cast(targets, DType::float32);
  const std::span<const float> values = numbers.values<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != 0 && values[i] != 1) return {};
    if (width == 1 || values[i] == 1) classes.insert(width == 1 ? static_cast<int64_t>(values[i]) : i % width);
  }
  return classes;
}

std::optional<std::set<int64_t>> classes_in(const Dataset& data, size_t output, const Loss::Traits& traits) {
  std::optional<std::set<int64_t>> classes = std::set<int64_t>();
  const auto add = [&](const Data& piece) {
    std::optional<std::set<int64_t>> more = classes ? classes_in(piece.y[output], traits) : std::nullopt;
    if (more && classes) more->merge(*classes);
    classes = std::move(more);
  };
  for_each_piece(data, add, false);
  return classes;
}

/// The first row, for what all rows have alike.
Data sample_of(const Dataset& data) { return data.read(Ints{0}); }

void note_absent_classes_of(const SplitData& split, size_t output, size_t outputs, const Loss::Traits& traits,
                            Advice& advice, const AbsenceWording& wording) {
  const auto validated = classes_in(split.validation, output, traits);
  const auto trained = validated ? classes_in(split.train, output, traits) : std::nullopt;
  if (!validated || !trained) return;
  Ints absent;
  std::set_difference(validated->begin(), validated->end(), trained->begin(), trained->end(),
                      std::back_inserter(absent));
  if (absent.empty()) return;
  constexpr size_t most_listed = 10;
  const std::string rest = absent.size() > most_listed ? format_text(" and {} more", absent.size() - most_listed) : "";
  absent.resize(std::min(absent.size(), most_listed));
  std::vector<std::string> names;
  for (const int64_t number : absent) {
    const bool has_name =
        output < wording.class_names.size() && number >= 0 && number < std::ssize(wording.class_names[output]);
    names.push_back(has_name ? wording.class_names[output][number] : to_text(number));
  }
  advice.push_back(format_text("{} {}{}{} {} absent from training, because 'validation_split' {}. {}",
                               absent.size() == 1 ? "class" : "classes", names, rest,
                               outputs > 1 ? format_text(" of y[{}]", output) : "", absent.size() == 1 ? "is" : "are",
                               wording.cause, wording.remedy));
}

/// The class of each row or step.
Tensor labels_of(const Tensor& targets, const Loss::Traits& traits) {
  if (traits.class_axis) {
    const int axis = *traits.class_axis;
    const bool has_class_axis = axis > 0 && axis < targets.rank() && targets.shape()[axis] == 1;
    return has_class_axis ? ops::squeeze(targets, axis) : targets;
  }
  const Tensor numbers = ops::cast(targets, DType::float32);
  if (width_of(targets) > 1) return ops::argmax(numbers);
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

std::map<int, double> weights_by_class(const Dataset& data, const ClassWeight& class_weight, const Loss::Traits& traits,
                                       bool* finds_class) {
  std::map<int, double> counts;
  const auto count = [&](const Data& piece) {
    const Tensor labels = labels_of(piece.y[0], traits);
    for (const int32_t label : labels.values<int32_t>()) ++counts[label];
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

int64_t rows_before_split(int64_t rows, double fraction) {
  require(fraction >= 0 && fraction < 1, "'validation_split' must be at least 0 and less than 1, got {}.", fraction);
  const auto kept = static_cast<int64_t>(std::floor(static_cast<double>(rows) * (1 - fraction)));
  require(kept > 0 && kept < rows, "a 'validation_split' of {} leaves none of the {} rows for {}.", fraction, rows,
          kept == 0 ? "training" : "validation");
  return kept;
}

void note_absent_classes(const SplitData& split, const OutputLosses& losses, Advice& advice,
                         const AbsenceWording& wording) {
  const size_t outputs = std::min(losses.size(), sample_of(split.train).y.size());
  for (size_t i = 0; i < outputs; ++i) note_absent_classes_of(split, i, outputs, traits_of(losses, i), advice, wording);
}

SplitData split_off_last(const Dataset& data, double fraction, const OutputLosses& losses, Advice& advice) {
  const int64_t kept = rows_before_split(data.rows(), fraction);
  SplitData split = {data.take(kept), data.skip(kept)};
  note_absent_classes(split, losses, advice);
  return split;
}

Dataset with_class_weights(const Dataset& data, const ClassWeight& class_weight, const OutputLosses& losses,
                           bool* finds_class) {
  if (!class_weight.balanced && class_weight.weights.empty()) return data;
  const Data sample = sample_of(data);
  require(sample.sample_weight.empty(),
          "'class_weight' and 'sample_weight' cannot both be given. Multiply the sample weights by their classes'.");
  require(sample.y.size() == 1, "'class_weight' needs one array of targets, got {}. Give a 'sample_weight' for each.",
          sample.y.size());
  const Loss::Traits& traits = traits_of(losses, 0);
  const std::map<int, double> by_class = weights_by_class(data, class_weight, traits, finds_class);
  const auto weighted = [traits, by_class](Data rows) {
    rows.sample_weight = weights_of(labels_of(rows.y[0], traits), by_class);
    return rows;
  };
  const std::optional<Data>& arrays = data.state().arrays;
  DatasetState state = (arrays ? with_arrays(data, weighted(*arrays)) : data.map(weighted)).state();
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

}  // namespace detail

ClassWeight::ClassWeight(const char* name) : balanced(true) {
  require(std::string_view(name) == "balanced", "class weights are 'balanced', or a map from classes; got '{}'.", name);
}

ClassWeight ClassWeight::from_config(const Config& config) {
  if (config.is_text()) return located(config.where(), [&] { return ClassWeight(config.as_text().c_str()); });
  ClassWeight result;
  for (const std::string& key : config.keys()) {
    int label = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), label);
    if (error != std::errc() || end != key.data() + key.size())
      refuse_at(config.at(key).where(), "expected the number of a class, got '{}'.", key);
    if (!result.weights.emplace(label, config.at(key).as_real()).second)
      refuse_at(config.at(key).where(), "class {} is given twice.", label);
  }
  return result;
}

}  // namespace lamina
