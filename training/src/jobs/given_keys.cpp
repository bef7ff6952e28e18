#include "jobs/given_keys.h"

#include <lamina/io/internal/text.h>
#include <lamina/training/sources.h>

#include <algorithm>
#include <cctype>

#include "jobs/job_config.h"

namespace lamina::detail {
namespace {

/// Whether --set or --sweep made this map, on its way to a value.
bool is_from_flag(const Config& value) { return value.is_map() && value.where().file.starts_with("--"); }

bool names_class(const Config& value) {
  return value.is_map() && value.keys().size() == 1 &&
         std::isupper(static_cast<unsigned char>(value.keys()[0][0])) != 0;
}

/// Whether a flag has picked items of a list that is yet to be chosen.
bool is_indexed(const Config& value) {
  return is_from_flag(value) && !value.keys().empty() &&
         std::isdigit(static_cast<unsigned char>(value.keys()[0][0])) != 0;
}

Config with_given(Config chosen, const Config& given);

Config with_given_items(const Config& chosen, const Config& given) {
  std::vector<Config> items = chosen.items();
  for (const std::string& key : given.keys()) {
    size_t index = 0;
    while (index < items.size() && to_text(index) != key) ++index;
    if (index == items.size())
      refuse_at(given.at(key).where(), "'{}' picks no item of the chosen list of {}. Items are counted from 0.", key,
                items.size());
    items[index] = with_given(items[index], given.at(key));
  }
  return Config::list(std::move(items)).set_where(given.where());
}

/// What the user gives wins. A class in a config file keeps its own defaults, and a flag changes only its one value.
Config with_given(Config chosen, const Config& given) {
  if (chosen.is_list() && is_indexed(given)) return with_given_items(chosen, given);
  if (!chosen.is_map() || !given.is_map()) return given;
  if (names_class(chosen) && (!is_from_flag(given) || chosen.keys() != given.keys())) return given;
  for (const std::string& key : given.keys()) chosen.set(key, with_given(part_of(chosen, key), given.at(key)));
  return chosen.set_where(given.where());
}

Config section_with_given(const Config& parts, const Config& given, const char* name) {
  const Config& own = part_of(given, name);
  return own.is_null() ? parts.at(name) : with_given(parts.at(name), own);
}

/// A user who adds a logger does not mean to lose the early stopping. An empty list means that.
Config callbacks_with_given(const Config& chosen, const Config& given) {
  if (is_indexed(given) || given.is_null() || given.one_or_more().empty()) return with_given(chosen, given);
  std::vector<Config> callbacks = given.one_or_more();
  for (const Config& callback : chosen.items()) {
    if (std::ranges::count(callbacks, callback.class_name(), &Config::class_name) == 0) callbacks.push_back(callback);
  }
  return Config::list(std::move(callbacks)).set_where(given.where());
}

Config columns_with_given(const Config& chosen, const Config& given) {
  Names columns = Names::from_config(given);
  for (const std::string& column : Names::from_config(chosen)) {
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
  }
  return columns.config();
}

/// A column of the user's `features` that holds free text is read as `text` instead.
void take_from_features(Config& train, const Names& texts) {
  Names features = Names::from_config(train.take("features"));
  for (const std::string& text : texts)
    std::erase_if(features, [&](const std::string& column) { return io::folded(column) == io::folded(text); });
  if (!features.empty()) train.set("features", features.config());
}

/// The user's keys come first, since they say what the data is.
Config train_with_given(const Config& chosen, Config given) {
  if (const Config* texts = chosen.find("text"); texts != nullptr && given.find("text") == nullptr)
    take_from_features(given, Names::from_config(*texts));
  for (const std::string& key : chosen.keys()) {
    const Config* own = given.find(key);
    if (key == "categorical") {
      given.set(key, columns_with_given(chosen.at(key), part_of(given, key)));
    } else {
      given.set(key, own == nullptr ? chosen.at(key) : with_given(chosen.at(key), *own));
    }
  }
  return given;
}

}  // namespace

bool lacks_model(const Config& config) {
  const Config& model = part_of(config, "model");
  return model.is_null() || (is_from_flag(model) && !names_class(model) && model.find("file") == nullptr &&
                             !part_of(model, "layers").is_list());
}

int64_t seed_of(const Config& given) {
  const Config& seed = part_of(given, "seed");
  return seed.is_null() ? 0 : seed.as_integer();
}

Config completed_with(const Config& parts, const Config& given) {
  Config data = given.at("data");
  data.set("train", train_with_given(parts.at("train"), data.at("train")));
  Config config = Config::map({{"seed", seed_of(given)}, {"data", data}});
  for (const char* name : {"model", "compile", "fit"}) config.set(name, section_with_given(parts, given, name));
  const Config* callbacks = parts.at("fit").find("callbacks");
  if (const Config* own = part_of(given, "fit").find("callbacks"); own != nullptr && callbacks != nullptr)
    config.find("fit")->set("callbacks", callbacks_with_given(*callbacks, *own));
  return config.set_where(given.where());
}

}  // namespace lamina::detail
