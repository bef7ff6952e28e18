#include "jobs/defaults/first_look.h"

#include <lamina/io/internal/pictures.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/losses/loss_facts.h"
#include "data/column_learning.h"
#include "data/parallel.h"
#include "data/picture_files.h"
#include "data/picture_labels.h"
#include "data/source_opening.h"

namespace lamina::detail {
namespace {

/// What a target column holds.
struct TargetLook {
  std::string name;
  /// It is 0 for a number.
  int64_t classes = 0;
  /// Whether the column has only the numbers 0 and 1.
  bool is_flag = false;
};

/// How many rows have each value.
using ValueCounts = std::map<double, int64_t>;

ValueCounts values_in(const TableColumn& column, const Ints& rows) {
  ValueCounts values;
  for (const int64_t row : rows) {
    if (!column.is_missing[row]) ++values[column.values[row]];
  }
  return values;
}

bool are_flags(const ValueCounts& values) {
  return !values.empty() &&
         std::ranges::all_of(values, [](const auto& entry) { return entry.first == 0 || entry.first == 1; });
}

/// Counts such as 0, 1, 2, …, 12, 15, 30 and 88 are few only because the large ones are rare.
bool has_long_tail(const ValueCounts& values) {
  const int64_t rare =
      std::ranges::count_if(values, [](const auto& entry) { return entry.second < fewest_rows_of_category; });
  return values.size() > few_categories / 2 && 4 * rare >= std::ssize(values) &&
         values.rbegin()->first - values.begin()->first >= 1.5 * static_cast<double>(values.size());
}

bool are_classes(const ValueCounts& values, const Problem& problem, const std::optional<Loss>& loss) {
  // Ten prices in a table of twenty rows are few only because the table is short.
  constexpr int64_t least_mean_rows = 5;
  if (!std::ranges::all_of(values, [](const auto& entry) { return entry.first == std::trunc(entry.first); }))
    return false;
  if (loss) return class_axis_of(*loss) || (is_binary_crossentropy(*loss) && values.size() == 2);
  // A series of small counts is still forecast as numbers.
  if (problem.source.window) return values.size() == 2 && are_flags(values);
  return values.size() == 2 || (values.size() > 2 && values.size() <= few_categories &&
                                std::ssize(values) * least_mean_rows <= problem.rows && !has_long_tail(values));
}

void require_learnable_classes(const TargetLook& target, int64_t rows) {
  require(target.classes != 1, "the target {} has only one class, so there is nothing to learn.",
          io::excerpt(target.name));
  require(target.classes <= int64_t{few_categories} || 3 * target.classes <= 2 * rows,
          "the target {} has {} classes in {} rows, so most of them occur only once. If it holds numbers, remove "
          "their units and the words among them.",
          io::excerpt(target.name), target.classes, rows);
}

/// A model would learn from the paths themselves, which often hold the answer, and never see a picture.
void refuse_paths_as_values(const io::Table& table, const Source& source) {
  const bool has_named_inputs =
      !source.image.empty() || !source.features.empty() || !source.text.empty() || source.window;
  for (size_t column = 0; column < table.names().size(); ++column) {
    const auto is_among = [&](const Names& names) {
      return std::ranges::any_of(names, [&](const std::string& name) { return table.find(name) == column; });
    };
    if (is_among(source.categorical) || !names_pictures(table, column)) continue;
    const std::string name = io::excerpt(table.names()[column]);
    require(!is_among(source.target),
            "the target {} names pictures, which a table cannot give as targets. For masks, write {{images: FOLDER, "
            "masks: FOLDER}}.",
            name);
    require(has_named_inputs || is_among(source.drop),
            "the column {0} names pictures. Write `image: {0}` to learn from them, or `drop: {0}` to learn from the "
            "other columns.",
            name);
  }
}

/// As classes, near days would be no more alike than far ones, and no later day could be predicted.
void refuse_dates_as_classes(const TargetLook& target, const TableColumn& column, const Source& source) {
  const auto names_it = [&](const std::string& name) { return column.table->find(name) == column.index; };
  if (target.classes <= int64_t{few_categories} || std::ranges::any_of(source.categorical, names_it)) return;
  require(column.columns->kind_of(column.index) != io::ColumnKind::dates,
          "the target {} holds {} different dates, and lamina predicts numbers or classes. Give it a column of days "
          "since some date, or name it in `categorical` to make each date a class.",
          io::excerpt(target.name), target.classes);
}

/// It adds the columns whose numbers are classes to the source's `categorical`.
std::vector<TargetLook> table_targets(Problem& problem, const Samples& samples, const std::optional<Loss>& loss) {
  const Encoding& encoding = samples.encoding;
  const io::Table table = io::read_table(problem.source.csv, table_options(encoding, Purpose::learning));
  refuse_paths_as_values(table, problem.source);
  if (encoding.has_pictures && LabelColumns::are_in(table, encoding))
    return std::vector(encoding.targets.size(), TargetLook{.name = encoding.source.target[0], .is_flag = true});
  const io::Columns columns(table, spelling_of(encoding));
  const Ints rows = problem.source.window ? numbers_below(table.rows()) : samples.items();
  std::vector<ValueCounts> numbers;
  for (const ColumnEncoding& target : encoding.targets)
    numbers.push_back(target.is_category() ? ValueCounts() : values_in(read_column(table, columns, target), rows));
  const bool are_labels = numbers.size() > 1 && std::ranges::all_of(numbers, are_flags);

  std::vector<TargetLook> looks;
  for (size_t i = 0; i < numbers.size(); ++i) {
    ColumnEncoding target = encoding.targets[i];
    TargetLook& look = looks.emplace_back(TargetLook{.name = target.name, .is_flag = are_flags(numbers[i])});
    if (!target.is_category() && !are_labels && are_classes(numbers[i], problem, loss)) {
      problem.source.categorical.push_back(target.name);
      target = {.name = target.name, .kind = "category"};
    }
    if (!target.is_category()) continue;
    Advice said_later;
    const TableColumn column = read_column(table, columns, target);
    learn_classes(target, column, rows, problem.source, said_later);
    look.classes = std::ssize(target.categories);
    refuse_dates_as_classes(look, column, problem.source);
  }
  return looks;
}

std::vector<TargetHead> heads_for(const std::vector<TargetLook>& targets, const std::optional<Loss>& loss) {
  if (std::ranges::all_of(targets, [](const TargetLook& target) { return target.classes == 0; })) {
    const bool are_labels =
        loss ? is_binary_crossentropy(*loss) : targets.size() > 1 && std::ranges::all_of(targets, &TargetLook::is_flag);
    return {{std::ssize(targets), are_labels ? "sigmoid" : "linear", targets[0].name}};
  }
  std::vector<TargetHead> heads;
  for (const TargetLook& target : targets) {
    const bool has_unit_for_each = target.classes > 2 || (loss && class_axis_of(*loss));
    heads.push_back(target.classes == 0 ? TargetHead{1, "linear", target.name}
                    : has_unit_for_each ? TargetHead{target.classes, "softmax", target.name}
                                        : TargetHead{1, "sigmoid", target.name});
  }
  return heads;
}

bool is_gray(const io::Picture& picture) {
  const size_t step = picture.value_bytes;
  const uint8_t* values = picture.values.get();
  for (size_t pixel = 0; pixel < picture.bytes(); pixel += 3 * step) {
    if (!std::equal(values + pixel, values + pixel + 2 * step, values + pixel + step)) return false;
  }
  return true;
}

PictureLook look_of_pictures(const Samples& samples, const Ints& items) {
  constexpr int64_t most_decoded = 100;
  const int64_t count = std::min(std::ssize(items), most_decoded);
  std::vector<PictureLook> looks(count);
  for_each_in_parallel(count, [&](int64_t i) {
    try {
      const io::Picture picture =
          io::read_picture(samples.picture_of(items[i * std::ssize(items) / count]), 3, io::PictureReading::as_shown);
      looks[i] = {static_cast<int>(picture.upright_height()), static_cast<int>(picture.upright_width()),
                  is_gray(picture)};
    } catch (const InputError&) {
      // Training names all bad pictures at once.
      looks[i] = {};
    }
  });
  std::erase_if(looks, [](const PictureLook& look) { return look.height == 0; });
  if (looks.empty()) return {1, 1};
  const auto median = [&](int PictureLook::*side) {
    std::ranges::sort(looks, {}, side);
    return looks[looks.size() / 2].*side;
  };
  return {median(&PictureLook::height), median(&PictureLook::width), std::ranges::all_of(looks, &PictureLook::is_gray)};
}

double validation_share(const Problem& problem, const Samples& samples) {
  if (const Config* given = problem.fit.find("validation_split")) return given->as_real();
  // A score is good enough on a few thousand rows, and more of them are better spent on training.
  const double share = problem.rows > 100'000 ? 0.05 : (problem.rows > 10'000 ? 0.1 : 0.2);
  constexpr int64_t fewest_rows = 20;
  const auto gives_a_row = [&](const Ints& members) { return static_cast<double>(members.size()) * share >= 0.5; };
  return problem.rows >= fewest_rows && std::ranges::any_of(samples.items_by_class(), gives_a_row) ? share : 0;
}

}  // namespace

void look_at_data(Problem& problem, const std::optional<Loss>& loss) {
  Source& source = problem.source;
  require(source.csv.empty() || !source.target.empty(), "it needs a 'target': the column that is to be predicted.");
  std::error_code ignored;
  require(source.csv.empty() || !std::filesystem::is_other(source.csv, ignored),
          "to choose a model, lamina reads the table more than once, so it cannot be a pipe. Save it as a file.");
  Encoding provisional = {.source = source, .has_pictures = !source.images.empty() || !source.image.empty()};
  if (provisional.has_pictures && source.size.empty()) provisional.source.size = {1, 1};
  if (std::optional<WindowOptions>& window = provisional.source.window) window->length = window->length.value_or(1);
  const std::unique_ptr<Samples> samples = open_source(path_of(source), provisional, Purpose::learning);

  located({path_of(source)}, [&] {
    const Ints items = samples->items();
    problem.rows = std::ssize(items);
    if (source.masks.empty()) {
      std::vector<TargetLook> targets;
      if (source.csv.empty()) {
        targets = {{"label", std::ssize(samples->encoding.class_names())}};
        require(targets[0].classes > 1, "it has only one subfolder, and so only one class. Give each class its own.");
      } else {
        targets = table_targets(problem, *samples, loss);
        for (const TargetLook& target : targets) require_learnable_classes(target, problem.rows);
      }
      problem.heads = heads_for(targets, loss);
    }
    if (provisional.has_pictures) problem.pictures = look_of_pictures(*samples, items);
    if (problem.pictures.is_gray && problem.train.find("color") == nullptr) source.color = "gray";
    // Files are often sorted by some column, whose last values would then be all that validates.
    if (!source.csv.empty() && !source.window && problem.train.find("split") == nullptr && !samples->is_in_time_order())
      source.split = "random";
    if (!problem.has_own_validation) problem.rule.fraction = validation_share(problem, *samples);
  });
}

}  // namespace lamina::detail
