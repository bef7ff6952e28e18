#include "data/table_layout.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <set>

#include "data/column_shaping.h"
#include "data/row_names.h"
#include "data/table_file.h"
#include "data/time_order.h"

namespace lamina::detail {
namespace {

using io::ColumnKind;

std::vector<size_t> columns_named(const io::Table& table, const Names& names, const char* option) {
  std::vector<size_t> found;
  std::set<size_t> seen;
  for (const std::string& name : names) {
    found.push_back(table.column(name));
    require(seen.insert(found.back()).second, "'{}' names the column {} twice.", option, io::excerpt(name));
  }
  return found;
}

class Layout {
 public:
  Layout(const io::Table& table, const io::Columns& columns, Encoding& encoding, std::vector<std::string>& notes)
      : table_(table), columns_(columns), encoding_(encoding), source_(encoding.source), notes_(notes) {}

  void fill_in() {
    const std::vector<size_t> targets = columns_named(table_, source_.target, "target"),
                              texts = columns_named(table_, source_.text, "text");
    for (const size_t column : columns_named(table_, source_.drop, "drop")) taken_.insert(column);
    for (const size_t column : columns_named(table_, source_.categorical, "categorical")) categorical_.insert(column);
    targets_.insert(targets.begin(), targets.end());
    std::vector<size_t> features = columns_named(table_, source_.features, "features");
    std::erase_if(features, [&](size_t column) { return taken_.contains(column); });
    taken_.insert(texts.begin(), texts.end());
    if (!source_.prompt.empty()) {
      require(texts.size() == 1, "'prompt' needs a 'text': the column that the model is to learn.");
      require(table_.column(source_.prompt) != texts[0], "the column {} cannot be both the 'prompt' and the 'text'.",
              io::excerpt(source_.prompt));
      taken_.insert(table_.column(source_.prompt));
    }
    // A series' past is what it is forecast from.
    const bool may_see_targets = encoding_.forecasts();
    for (const size_t target : may_see_targets ? std::vector<size_t>() : targets) {
      require(std::ranges::count(features, target) + std::ranges::count(texts, target) == 0,
              "the column {} is the target, so it cannot be an input too.", io::excerpt(table_.names()[target]));
      taken_.insert(target);
    }
    if (!source_.sample_weight.empty()) taken_.insert(table_.column(source_.sample_weight));
    for (const size_t column : columns_named(table_, source_.group, "group")) {
      require(!targets_.contains(column), "the column {} is the target, so it cannot be the group too.",
              io::excerpt(table_.names()[column]));
      taken_.insert(column);
    }
    if (source_.window) choose_time();

    for (const size_t column : features) encoding_.features.push_back(encoding_for(column, false));
    if (source_.features.empty() && texts.empty()) choose_features();
    if (source_.features.empty() && !texts.empty()) {
      leave_out(remaining_columns(),
                source_.image.empty() ? "`text` alone gives the inputs" : "`image` alone gives the input",
                targets.empty() ? "" : " To give a model other columns as its last input, list them in `features`.");
    }
    if (!source_.features.empty() && encoding_.version > 1) record_unlisted({features.begin(), features.end()});
    if (encoding_.features.empty() && texts.empty()) refuse_at(table_.where(), "no column is left to be an input.");
    for (const size_t column : texts) encoding_.texts.push_back(table_.names()[column]);
    for (const size_t column : targets) encoding_.targets.push_back(encoding_for(column, true));
  }

 private:
  void choose_time() {
    std::vector<size_t> candidates;
    for (size_t column = 0; column < table_.names().size(); ++column) {
      const bool is_free = !taken_.contains(column) && !categorical_.contains(column) && !targets_.contains(column);
      if (is_free) candidates.push_back(column);
    }
    const std::optional<size_t> time =
        source_.time.empty() ? find_time(table_, columns_, candidates, source_) : table_.column(source_.time);
    if (!time) return;
    source_.time = table_.names()[*time];
    taken_.insert(*time);
  }

  bool has_value(size_t column) const {
    for (int64_t row = 0; row < table_.rows(); ++row) {
      if (!columns_.is_missing(table_.cell(row, column), ColumnKind::numbers)) return true;
    }
    return false;
  }

  bool has_many_values(size_t column) const {
    std::set<std::string_view> seen;
    for (int64_t row = 0; row < table_.rows() && seen.size() <= few_categories; ++row)
      seen.insert(table_.cell(row, column));
    return seen.size() > few_categories;
  }

  void leave_out(const std::vector<size_t>& columns, const char* cause, const char* remedy = "") {
    if (columns.empty()) return;
    Names names;
    for (const size_t column : columns) names.push_back(table_.names()[column]);
    encoding_.left_out.insert(encoding_.left_out.end(), names.begin(), names.end());
    notes_.push_back(format_text("{}: the {} {} {} left out, because {}.{}", table_.where(),
                                 names.size() == 1 ? "column" : "columns", quoted_names(names),
                                 names.size() == 1 ? "is" : "are", cause, remedy));
  }

  /// The config itself leaves these out, so they get no warning.
  void record_unlisted(const std::set<size_t>& features) {
    for (size_t column = 0; column < table_.names().size(); ++column) {
      const bool has_role = features.contains(column) || taken_.contains(column) || targets_.contains(column);
      if (!has_role && !table_.names()[column].empty()) encoding_.left_out.push_back(table_.names()[column]);
    }
  }

  /// All that have a name, a value and no other role.
  std::vector<size_t> remaining_columns() {
    std::vector<size_t> remaining, empty;
    for (size_t column = 0; column < table_.names().size(); ++column) {
      if (taken_.contains(column)) continue;
      if (!table_.names()[column].empty()) {
        (has_value(column) ? remaining : empty).push_back(column);
      } else if (has_value(column)) {
        // pandas and R write their rows' labels in a first column without a name.
        notes_.push_back(format_text("{}: {} is left out, because it has no name.", table_.where(),
                                     column == 0 ? "the first column" : format_text("column {}", column + 1)));
      }
    }
    leave_out(empty, empty.size() == 1 ? "it is empty" : "they are empty");
    return remaining;
  }

  void choose_features() {
    std::vector<size_t> ids;
    for (const size_t column : remaining_columns()) {
      // This refuses a name that two columns have.
      table_.column(table_.names()[column]);
      const ColumnKind kind = kind_of(column).first;
      if (encoding_.version > 1 && !targets_.contains(column) && names_rows(table_, columns_, column, kind)) {
        ids.push_back(column);
      } else {
        encoding_.features.push_back(encoding_for(column, false));
      }
    }
    if (encoding_.features.empty()) {
      for (const size_t column : ids) encoding_.features.push_back(encoding_for(column, false));
      return;
    }
    leave_out(ids, ids.size() == 1 ? "it only numbers or names the rows" : "they only number or name the rows",
              " A column that `features` lists is always an input.");
  }

  /// What a column holds, whatever `categorical` says, and the word behind its numbers if they have one.
  const std::pair<ColumnKind, std::optional<std::string>>& kind_of(size_t column) {
    const auto [entry, is_new] = kinds_.try_emplace(column);
    auto& [kind, unit] = entry->second;
    if (!is_new) return entry->second;
    kind = columns_.kind_of(column);
    if (encoding_.version == 1) return entry->second;
    // Numbers that are passed on as they are may be ids.
    if (kind == ColumnKind::numbers && !targets_.contains(column) && source_.standardize &&
        columns_.holds_compact_dates(column))
      kind = ColumnKind::dates;
    if (kind == ColumnKind::text && has_many_values(column)) unit = columns_.unit_word_of(column);
    // The unit of times of day is "h:mm". A target's stay classes, since answers must be spelled as the file is.
    if (unit == "h:mm" && targets_.contains(column)) unit.reset();
    if (unit) kind = ColumnKind::numbers;
    return entry->second;
  }

  ColumnEncoding encoding_for(size_t column, bool is_target) {
    const auto& [kind, unit] = kind_of(column);
    const bool is_category = kind == ColumnKind::text || categorical_.contains(column) ||
                             (is_target && (kind == ColumnKind::dates || !source_.positive.empty()));
    ColumnEncoding encoding = {.name = table_.names()[column],
                               .kind = is_category ? "category" : (kind == ColumnKind::dates ? "date" : "number"),
                               .na_is_category = kind == ColumnKind::text && encoding_.version > 1};
    if (!is_category && encoding_.version > 1) encoding.spelling = {.unit = unit, .first_year = std::nullopt};
    return encoding;
  }

  const io::Table& table_;
  const io::Columns& columns_;
  Encoding& encoding_;
  Source& source_;
  std::vector<std::string>& notes_;
  /// `taken_` has a role other than that of a feature.
  std::set<size_t> taken_, targets_, categorical_;
  std::map<size_t, std::pair<ColumnKind, std::optional<std::string>>> kinds_;
};

}  // namespace

void lay_out(const io::Table& table, const io::Columns& columns, Encoding& encoding, std::vector<std::string>& notes) {
  const Source& source = encoding.source;
  require(source.time.empty() || source.window, "'time' is only for a series, which has a 'window'.");
  require(source.positive.empty() || source.target.size() == 1, "'positive' needs one 'target'.");
  check_shaping(source);
  if (!table.has_header()) encoding.numbered_columns = filled_columns(table);
  Layout(table, columns, encoding, notes).fill_in();
}

std::string quoted_names(const Names& names) {
  constexpr size_t most_shown = 20;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), most_shown); ++i)
    text += (i == 0 ? "" : (i + 1 == names.size() ? " and " : ", ")) + io::excerpt(names[i]);
  return names.size() > most_shown ? format_text("{} and {} more", text, names.size() - most_shown) : text;
}

}  // namespace lamina::detail
