#include "run/settings/difference.h"

#include <lamina/io/internal/configs.h>

#include <algorithm>
#include <set>

#include "core/encoding/column_encoding.h"
#include "core/parallel/strategy.h"
#include "report/as_written.h"
#include "run/settings/catalog.h"

namespace lamina::detail {
namespace {

std::string brief(const Config& value) {
  constexpr size_t longest = 60;
  if (value.is_null()) return "unset";
  const std::string text = to_text(as_written(value));
  return text.size() <= longest
             ? text
             : text.substr(0, text.rfind(' ', longest) == std::string::npos ? longest : text.rfind(' ', longest)) +
                   " ...";
}

const Config& value_at(const Config& map, const std::string& key) {
  static const Config absent;
  const Config* value = map.find(key);
  return value != nullptr ? *value : absent;
}

/// Whether an encoding that was saved without this option gives the same numbers as one that has this value.
bool changes_no_encoding(const std::string& option, const Config& value) {
  // These only date forecasts, and name unused columns.
  if (option == "skipped_weekdays" || option == "left_out") return true;
  static const Config defaults = write_options(ColumnEncoding());
  return defaults.find(option) != nullptr && defaults.at(option) == value;
}

class Comparison {
 public:
  explicit Comparison(std::vector<std::string> free_numbers) : free_numbers_(std::move(free_numbers)) {}

  void add_section(const std::string& section, const Config& before, const Config& now) {
    is_model_ = section == "model";
    is_encoding_ = section == "attachments";
    most_ = found.size() + 3;
    compare({section}, before, now);
  }

  std::vector<std::string> found;

 private:
  struct Place {
    std::string path;
    /// The nearest layer's name.
    std::string owner = {};
    std::string key = {};

    Place at(const std::string& inner) const { return {path + "." + inner, owner, inner}; }
  };

  void compare(const Place& place, const Config& before, const Config& now) {
    if (found.size() >= most_) return;
    if (before.is_map() && now.is_map()) return compare_maps(place, before, now);
    if (before.is_list() && now.is_list()) return compare_lists(place, before, now);
    if (before.is_text() && now.is_text() && are_same_name(before.as_text(), now.as_text())) return;
    if (before.is_number() && now.is_number() && std::ranges::count(free_numbers_, place.key) > 0) return;
    // NaN is unequal to itself.
    if (before != now && io::to_json(before) != io::to_json(now)) note(place, brief(before), brief(now));
  }

  void compare_lists(const Place& place, const Config& before, const Config& now) {
    const size_t count = before.items().size();
    if (count != now.items().size()) {
      if (brief(before) != brief(now) && place.key != "layers") return note(place, brief(before), brief(now));
      return note(place, format_text("a list of {}", count), format_text("one of {}", now.items().size()));
    }
    // A vocabulary has millions of items, and a place for each would cost more than comparing them.
    if (count > 0 && !before.items()[0].is_map() && before == now) return;
    for (size_t i = 0; i < count; ++i)
      compare({format_text("{}[{}]", place.path, i), place.owner}, before.items()[i], now.items()[i]);
  }

  void compare_maps(Place place, const Config& before, const Config& now) {
    const std::vector<std::string>&old_keys = before.keys(), &new_keys = now.keys();
    if (is_model_ && (place.key == "inputs" || place.key == "model_inputs") && old_keys.size() == new_keys.size()) {
      for (size_t i = 0; i < old_keys.size(); ++i) renamed_.emplace(old_keys[i], new_keys[i]);
    }
    const bool is_named = is_model_ && value_at(before, "name").is_text() && value_at(now, "name").is_text();
    if (is_named) {
      place.owner = now.at("name").as_text();
      renamed_.emplace(before.at("name").as_text(), place.owner);
    }
    if (old_keys.size() == 1 && new_keys.size() == 1 && !are_same_name(old_keys[0], new_keys[0]))
      return note(place, old_keys[0], new_keys[0]);

    std::set<std::string> compared;
    for (size_t i = 0; i < old_keys.size(); ++i) {
      const bool is_in_place = i < new_keys.size() && are_same_name(old_keys[i], new_keys[i]);
      const std::string& key = is_in_place ? new_keys[i] : old_keys[i];
      compared.insert(key);
      // A layer's specs follow from the layers before it, and columns that are left out give no numbers.
      if (is_model_ && key == "specs") continue;
      if (is_encoding_ && key == "left_out") continue;
      if (now.find(key) != nullptr || !is_default(place.key, key, before.at(old_keys[i])))
        compare(place.at(key), before.at(old_keys[i]), value_at(now, key));
    }
    for (const std::string& key : new_keys) {
      if (!compared.contains(key) && !is_default(place.key, key, now.at(key))) compare(place.at(key), {}, now.at(key));
    }
  }

  /// So a class can gain an option, and still resume the runs that were saved without it.
  bool is_default(const std::string& class_name, const std::string& argument, const Config& value) {
    if (is_encoding_) return changes_no_encoding(argument, value);
    if (families_.empty()) families_ = class_families();
    return is_default_argument(families_, class_name, argument, value);
  }

  /// "name:1" is a layer's second result.
  bool are_same_name(const std::string& before, const std::string& now) const {
    if (before == now || renamed_.contains({before, now})) return true;
    const size_t old_end = before.rfind(':'), new_end = now.rfind(':');
    return old_end != std::string::npos && new_end != std::string::npos &&
           before.substr(old_end) == now.substr(new_end) &&
           renamed_.contains({before.substr(0, old_end), now.substr(0, new_end)});
  }

  void note(const Place& place, const std::string& before, const std::string& now) {
    found.push_back(format_text("{}{} was {}, and is now {}", place.path,
                                place.owner.empty() ? "" : format_text(" (in '{}')", place.owner), before, now));
  }

  std::vector<std::string> free_numbers_;
  bool is_model_ = false, is_encoding_ = false;
  size_t most_ = 0;
  std::vector<ClassFamily> families_;
  std::set<std::pair<std::string, std::string>> renamed_;
};

}  // namespace

std::vector<std::string> differences(const Config& before, const Config& now, std::vector<std::string> free_numbers) {
  // `before` has been through JSON, which changes text that is not UTF-8.
  const Config stored = io::parse_json(io::to_json(now), "", SIZE_MAX);
  Comparison comparison(std::move(free_numbers));
  for (const std::string& section : before.keys())
    comparison.add_section(section, before.at(section), value_at(stored, section));
  for (const std::string& section : stored.keys()) {
    if (before.find(section) == nullptr) comparison.add_section(section, {}, stored.at(section));
  }
  return comparison.found;
}

void require_same_settings_on_all_ranks(const Config& settings) {
  const std::vector<std::string> found =
      differences(io::parse_json(from_first_replica(io::to_json(settings)), "rank 0", SIZE_MAX), settings);
  if (!found.empty()) refuse("all ranks must train alike. Against rank 0, {}.", found[0]);
}

}  // namespace lamina::detail
