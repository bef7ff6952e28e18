#include "data/saved_encoding.h"

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <set>
#include <utility>

#include "data/mask_encoding.h"
#include "data/next_tokens.h"
#include "data/picture_table.h"

namespace lamina::detail {
namespace {

std::set<std::string> folded_names(const Names& names) {
  std::set<std::string> folded;
  for (const std::string& name : names) folded.insert(io::folded(name));
  return folded;
}

Names names_of(const std::vector<ColumnEncoding>& columns) {
  Names names;
  for (const ColumnEncoding& column : columns) names.push_back(column.name);
  return names;
}

bool has_classes_of(const ColumnEncoding& saved, const ColumnEncoding& learned) {
  return saved.is_category() == learned.is_category() &&
         std::ranges::all_of(learned.categories,
                             [&](const std::string& name) { return saved.categories.find(name).has_value(); });
}

/// A class that the weights know keeps its unit. New ones take those of the classes that are gone, and then more.
Categories in_saved_places(const Categories& saved, const Categories& learned) {
  std::vector<std::string> places(saved.begin(), saved.end()), added;
  std::vector<bool> stays(saved.size());
  for (const std::string& name : learned) {
    const std::optional<int32_t> place = saved.find(name);
    if (place) stays[*place] = true;
    if (!place) added.push_back(name);
  }
  if (added.size() == learned.size()) return learned;
  auto next = added.begin();
  for (size_t place = 0; place < places.size() && next != added.end(); ++place) {
    if (!stays[place]) places[place] = *next++;
  }
  places.insert(places.end(), next, added.end());
  return places;
}

/// The targets of a column of lists are its labels, which keep their units as classes do.
Encoding with_continued_labels(Encoding saved, const std::optional<Encoding>& learned, Advice& advice) {
  if (!learned) return saved;
  const Categories known(names_of(saved.targets)), all = in_saved_places(known, Categories(names_of(learned->targets)));
  if (!known.empty() && all.names() != known.names())
    advice.emplace_back("the target has labels that the model has not learned yet.");
  saved.targets.clear();
  for (const std::string& name : all) saved.targets.push_back({.name = name});
  return saved;
}

void require_same_features(const Encoding& saved, const Source& source) {
  constexpr auto remedy = "Leave that option out, or start from new weights.";
  const std::set<std::string> inputs = folded_names(names_of(saved.features)), dropped = folded_names(source.drop),
                              categorical = folded_names(source.categorical);
  std::set<std::string> listed = folded_names(source.features);
  std::erase_if(listed, [&](const std::string& name) { return dropped.contains(name); });
  require(source.features.empty() || listed == inputs,
          "the weights were trained on the columns {}, but 'features' is {}. {}", to_text(names_of(saved.features)),
          to_text(source.features), remedy);
  for (const ColumnEncoding& column : saved.features) {
    const std::string name = io::folded(column.name);
    require(!dropped.contains(name), "the weights were trained on the column {}, which 'drop' names. {}",
            io::excerpt(column.name), remedy);
    require(column.is_category() || !categorical.contains(name),
            "the weights were trained on the numbers of the column {}, which 'categorical' names. {}",
            io::excerpt(column.name), remedy);
    const bool may_see_targets = Encoding{.source = source}.forecasts();
    require(may_see_targets || !folded_names(source.target).contains(name),
            "the weights were trained with the column {} as an input, so it cannot be the target.",
            io::excerpt(column.name));
  }
  require(source.standardize || !saved.source.standardize,
          "the weights were trained on standardized numbers, but 'standardize' is false. {}", remedy);
  const Config old = write_options(saved.source), given = write_options(source), unset = write_options(Source());
  for (const char* key : {"robust", "bins", "calendar", "weigh_columns"}) {
    require(given.at(key) == old.at(key) || given.at(key) == unset.at(key),
            "the weights were trained with `{}: {}`, but here it is {}. {}", key, old.at(key), given.at(key), remedy);
  }
}

}  // namespace

Encoding with_saved_class_columns(Encoding fresh, const Encoding& saved) {
  Source& source = fresh.source;
  if (!source.image.empty() && source.target.size() == 1 && source.label_separator.empty())
    source.label_separator = saved.source.label_separator;
  if (!source.masks.empty() && has_masks(saved)) {
    if (source.mask_classes.is_null()) source.mask_classes = saved.source.mask_classes;
    if (!source.mask_ignore) source.mask_ignore = saved.source.mask_ignore;
  }
  for (size_t i = 0; i < source.target.size() && source.target.size() == saved.targets.size(); ++i) {
    if (saved.targets[i].is_category() && !folded_names(source.categorical).contains(io::folded(source.target[i])))
      source.categorical.push_back(source.target[i]);
  }
  return fresh;
}

Encoding continuing(Encoding saved, const std::optional<Encoding>& learned, const Source& source, Advice& advice) {
  const Source old = saved.source;
  require(saved.has_pictures == gives_pictures(source), "the weights were trained on {}, so they cannot take {}.",
          saved.has_pictures ? "pictures" : "a table or on text", saved.has_pictures ? "a table or texts" : "pictures");
  if (!saved.features.empty() && !FirstDefaults::apply()) require_same_features(saved, source);
  saved.source = source;
  // A language model goes on with the windows that it knows.
  if (std::exchange(saved.predicts_tokens, false) && has_only_text(source) && !source.length)
    saved.source.length = old.length;
  if (!source.text_file.empty()) {
    require(saved.features.empty(),
            "the weights were trained on a table's columns, so they cannot take a 'text_file'.");
    saved.targets.clear();
    return saved;
  }
  if (source.window && !source.window->length) {
    require(old.window.has_value(), "the weights were not trained on a series, so 'window' needs its 'length'.");
    saved.source.window->length = old.window->length;
  }
  // A crop of the picture would not line up with its mask.
  if (!source.masks.empty()) saved.resizing.reset();
  if (source.masks.empty() && !std::exchange(saved.masks, {}).is_null()) saved.targets.clear();
  if (source.time.empty())
    saved.source.time = learned && !learned->source.time.empty() ? learned->source.time : old.time;
  if (FirstDefaults::apply()) {
    // That release named a number by its shortest spelling, not as it was typed.
    saved.source.na = old.na;
    saved.source.positive = old.positive;
    return saved;
  }

  if (!saved.features.empty()) {
    saved.source.standardize = old.standardize;
    saved.source.robust = old.robust;
    saved.source.bins = old.bins;
    saved.source.calendar = old.calendar;
    saved.source.weigh_columns = old.weigh_columns;
  }
  if (!source.na) saved.source.na = old.na;
  if (!source.text.empty()) saved.texts = source.text;
  if (learned && saved.features.empty()) saved.features = learned->features;
  if (learned) {
    Names unused;
    const std::set<std::string> inputs = folded_names(names_of(saved.features)),
                                left_out = folded_names(old.features.empty() ? saved.left_out : Names()),
                                dropped = folded_names(old.drop);
    for (const ColumnEncoding& column : learned->features) {
      const std::string name = io::folded(column.name);
      if (!inputs.contains(name) && !left_out.contains(name) && !dropped.contains(name)) unused.push_back(column.name);
    }
    if (!unused.empty())
      advice.push_back(
          format_text("the weights were trained without the columns {}, so those are left out.", to_text(unused)));
  }
  if (!source.image.empty()) saved.source.label_separator = (learned ? learned->source : old).label_separator;
  if (!source.masks.empty()) {
    saved.source.mask_classes = (learned ? learned->source : old).mask_classes;
    saved.source.mask_ignore = (learned ? learned->source : old).mask_ignore;
  }
  if (!saved.source.label_separator.empty()) return with_continued_labels(std::move(saved), learned, advice);
  // `positive` says which class is 1.
  const bool names_another_positive = !source.positive.empty() && source.positive != old.positive;
  if (learned && (names_another_positive || !std::ranges::equal(saved.targets, learned->targets, has_classes_of))) {
    if (!saved.targets.empty())
      advice.emplace_back("the target has classes that the model has not learned yet, or is of another kind.");
    const std::vector<ColumnEncoding> known = std::exchange(saved.targets, learned->targets);
    for (size_t i = 0; i < known.size() && known.size() == saved.targets.size() && source.positive.empty(); ++i)
      saved.targets[i].categories = in_saved_places(known[i].categories, saved.targets[i].categories);
  }
  if (learned) saved.masks = continued_masks(saved, *learned);
  require(source.csv.empty() || source.target.size() == saved.targets.size(),
          "the weights were trained on {} columns of 'target', and this has {}.", saved.targets.size(),
          source.target.size());
  for (size_t i = 0; i < source.target.size(); ++i)
    saved.targets[i].name = learned ? learned->targets[i].name : source.target[i];
  return saved;
}

}  // namespace lamina::detail
