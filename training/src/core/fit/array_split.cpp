#include "core/fit/array_split.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/containers.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/datasets/dataset_state.h"
#include "core/losses/loss_facts.h"
#include "core/model/provenance.h"

namespace lamina::detail {
namespace {

/// Nothing unless the targets are class numbers, or only 0 and 1.
std::optional<std::set<int64_t>> classes_in(const Tensor& targets, const Loss::Traits& traits) {
  std::set<int64_t> classes;
  if (traits.class_axis) {
    for (const int32_t label : targets.values<int32_t>()) classes.insert(label);
    if (traits.ignore_class) classes.erase(*traits.ignore_class);
    return classes;
  }
  const int64_t width = target_width(targets);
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

void note_absent_classes_of(const SplitData& split, size_t output, size_t outputs, const Loss::Traits& traits,
                            Advice& advice, const std::vector<std::vector<std::string>>& class_names) {
  const auto validated = classes_in(split.validation, output, traits);
  const auto trained = validated ? classes_in(split.train, output, traits) : std::nullopt;
  if (!validated || !trained) return;
  constexpr int64_t fewest_telling_rows = 10;
  if (validated->size() == 1 && trained->size() > 1 && split.validation.rows() >= fewest_telling_rows) {
    advice.push_back(
        format_text("all {} validation rows are of one class, so their score says nothing of the others. Change the "
                    "data's `split`, or give `data.validation`.",
                    split.validation.rows()));
  }
  Ints absent;
  std::set_difference(validated->begin(), validated->end(), trained->begin(), trained->end(),
                      std::back_inserter(absent));
  if (absent.empty()) return;
  constexpr size_t most_listed = 10;
  const std::string rest = absent.size() > most_listed ? format_text(" and {} more", absent.size() - most_listed) : "";
  absent.resize(std::min(absent.size(), most_listed));
  std::vector<std::string> names;
  for (const int64_t number : absent) {
    const bool has_name = output < class_names.size() && number >= 0 && number < std::ssize(class_names[output]);
    names.push_back(has_name ? class_names[output][number] : to_text(number));
  }
  advice.push_back(
      format_text("{} {}{}{} {} absent from training, because validation has all such rows. Add rows, or change the "
                  "data's `split`.",
                  absent.size() == 1 ? "class" : "classes", names, rest,
                  outputs > 1 ? format_text(" of y[{}]", output) : "", absent.size() == 1 ? "is" : "are"));
}

/// Numbered as they first occur. Empty unless each row has one class.
std::vector<int32_t> row_classes(const Dataset& data, const std::optional<Loss>& loss) {
  if (!loss || !(class_axis_of(*loss) || is_binary_crossentropy(*loss) || is_hinge(*loss))) return {};
  std::vector<int32_t> classes;
  std::map<float, int32_t> numbers;
  bool has_one_each = true;
  const auto add = [&](const Data& piece) {
    if (!has_one_each || piece.y.empty()) return;
    const Tensor targets = converted(piece.y[0], DType::float32);
    const int64_t width = targets.shape().elements() / targets.shape()[0];
    const std::span<const float> values = targets.values<float>();
    has_one_each = width == 1 || (targets.rank() == 2 && !loss->traits().class_axis);
    for (auto row = values.begin(); has_one_each && row != values.end(); row += width) {
      const float label = width == 1 ? *row : static_cast<float>(std::max_element(row, row + width) - row);
      has_one_each = width == 1 ? label == std::trunc(label) : std::count(row, row + width, 1.0F) == 1;
      if (has_one_each) classes.push_back(numbers.try_emplace(label, numbers.size()).first->second);
    }
  };
  for_each_piece(data, add, false);
  return has_one_each ? classes : std::vector<int32_t>();
}

}  // namespace

Fingerprints row_fingerprints(const Dataset& data) {
  Fingerprints all;
  if (!data.state().arrays && !data.state().names) return all;
  for_each_piece(data, [&](const Data& piece) {
    for (int64_t row = 0; row < piece.x[0].shape()[0]; ++row) {
      uint32_t sum = 0;
      for (const Tensor& input : piece.x) {
        const size_t bytes = input.spec().bytes() / input.shape()[0];
        sum = io::checksum({reinterpret_cast<const char*>(bytes_of(input)) + row * bytes, bytes}, sum);
      }
      all.push_back(sum);
    }
  });
  return all;
}

SplitData split_dataset(const Dataset& data, const SplitRule& rule, const std::optional<Loss>& loss, Advice& advice) {
  RowFacts facts = {.count = data.rows()};
  if (!rule.has_first_defaults && (rule.fold || rule.way != "last")) facts.classes = row_classes(data, loss);
  if (!rule.trained.empty()) facts.fingerprints = row_fingerprints(data);
  const std::vector<Part> parts = split_rows(facts, rule, advice);
  if (rule.fold || !std::ranges::is_sorted(parts))
    return {data.select(rows_in(parts, Part::train)), data.select(rows_in(parts, Part::validation))};
  const int64_t kept = std::ranges::count(parts, Part::train);
  return {data.take(kept), data.skip(kept)};
}

SplitData split_for(const Dataset& data, const SplitRule& rule, const OutputLosses& losses, Advice& advice) {
  SplitData split = split_dataset(data, rule, losses.empty() ? std::nullopt : losses[0], advice);
  note_absent_classes(split, losses, advice);
  return split;
}

void note_absent_classes(const SplitData& split, const OutputLosses& losses, Advice& advice,
                         const std::vector<std::vector<std::string>>& class_names) {
  const size_t outputs = std::min(losses.size(), split.train.read(Ints{0}).y.size());
  for (size_t i = 0; i < outputs; ++i)
    note_absent_classes_of(split, i, outputs, traits_of(losses, i), advice, class_names);
}

void remember_trained_rows(const Model& model, const Dataset& data) {
  add_trained_rows(model, data.state().items != nullptr ? *data.state().items : row_fingerprints(data));
}

}  // namespace lamina::detail
