#include "core/encoding/encoding.h"

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/text.h>
#include <lamina/layers/internal/network.h>

#include <algorithm>
#include <set>

namespace lamina {

Names Names::from_config(const Config& config) {
  Names names;
  if (config.is_null()) return names;
  for (const Config& item : config.one_or_more())
    names.push_back(item.is_number() && detail::FirstDefaults::apply() ? to_text(item) : item.spelling());
  return names;
}

Config Names::config() const { return Config::list({begin(), end()}); }

Horizons Horizons::from_config(const Config& config) {
  std::vector<int> horizons;
  read_value(config, horizons);
  return horizons;
}

Config Horizons::config() const { return size() == 1 ? Config(front()) : Config::list({begin(), end()}); }

namespace detail {
namespace {

constexpr auto encoding_key = "encoding";

using Keys = std::set<std::string>;

const Keys& path_keys() {
  static const Keys keys = {"csv", "texts", "images", "masks", "text_file"};
  return keys;
}

/// These describe one file, and may differ for the next.
const Keys& file_keys() {
  static const Keys keys = {"text",    "target",          "missing", "sample_weight", "split", "separator",
                            "decimal", "day_first",       "na",      "header",        "time",  "group",
                            "image",   "label_separator", "prompt",  "length"};
  return keys;
}

/// The options that differ from their defaults, without the path.
Config given_options(const Source& source) {
  const Config all = write_options(source), defaults = write_options(Source());
  Config given = Config::map();
  for (const std::string& key : all.keys()) {
    if (all.at(key) != defaults.at(key) && !path_keys().contains(key)) given.set(key, all.at(key));
  }
  return given;
}

void check_series(const Source& source) {
  check_options(*source.window, "window");
  const Horizons& horizons = source.window->horizon;
  require(!horizons.empty(), "'horizon' needs at least one number.");
  require(std::set(horizons.begin(), horizons.end()).size() == horizons.size(), "'horizon' has a number twice: {}.",
          horizons.config());
  require(source.text.empty(), "'text' and 'window' do not go together.");
  require(source.split != "random", "a series cannot be split at random: windows need rows that follow each other.");
}

}  // namespace

Shape Encoding::shape() const {
  if (has_pictures) return {source.size.at(0), source.size.back(), source.color == "gray" ? 1 : 3};
  if (features.empty()) return {};
  int64_t width = 0;
  for (const ColumnEncoding& column : features) width += column.width();
  return source.window ? Shape{*source.window->length, width} : Shape{width};
}

bool Encoding::forecasts() const { return source.window && std::ranges::min(source.window->horizon) > 0; }

int64_t Encoding::horizons() const { return source.window ? std::ssize(source.window->horizon) : 1; }

bool Encoding::gives_whole_numbers() const {
  return !features.empty() && std::ranges::all_of(features, &ColumnEncoding::is_whole);
}

Names Encoding::class_names() const {
  const auto found = std::ranges::find_if(targets, &ColumnEncoding::is_category);
  return found != targets.end() ? found->categories.names() : Names();
}

std::optional<Encoding> encoding_in(const Config& attachments) {
  const Config* saved = attachments.find(encoding_key);
  if (saved == nullptr) return {};
  auto encoding = read_options<Encoding>(*saved, "the model's encoding");
  if (saved->find("version") == nullptr) encoding.version = 1;
  require(encoding.has_pictures ? !encoding.source.size.empty() && encoding.texts.empty()
                                : !encoding.features.empty() || (!encoding.texts.empty() && !encoding.source.window),
          "the model's encoding is damaged: it describes no input.");
  const std::optional<WindowOptions>& window = encoding.source.window;
  require(!window || (window->length && !window->horizon.empty()),
          "the model's encoding is damaged: its window is incomplete.");
  return encoding;
}

Config with_encoding(Config attachments, const Encoding& encoding) {
  Config config = write_options(encoding);
  config.set("source", given_options(encoding.source));
  if (!encoding.resizing) config.take("resizing");
  if (encoding.masks.is_null()) config.take("masks");
  if (!encoding.predicts_tokens) config.take("predicts_tokens");
  attachments.set(encoding_key, std::move(config));
  return attachments;
}

Config with_source(Config attachments, Source source) {
  if (source.split == "last") source.split = Source().split;
  if (Config* encoding = attachments.find(encoding_key)) encoding->set("source", given_options(source));
  return attachments;
}

const std::string& path_of(const Source& source) {
  if (!source.text_file.empty()) return source.text_file;
  return !source.csv.empty() ? source.csv : (!source.texts.empty() ? source.texts : source.images);
}

Source read_source(Config config, std::string_view owner) {
  for (const char* key : {"time", "sample_weight", "image", "prompt"}) {
    if (Config* name = config.find(key); name != nullptr && name->is_number())
      *name = Config(name->spelling()).set_where(name->where());
  }
  return read_options<Source>(config, owner);
}

void check_source(const Source& source) {
  check_options(source, "the source");
  if (source.window) check_series(source);
  require(source.csv.empty() || source.images.empty(),
          "'csv' does not go with 'images'. Name the table's column of pictures as 'image'. Its paths start at the "
          "table's folder.");
  require(int{!source.csv.empty()} + int{!source.texts.empty()} + int{!source.text_file.empty()} +
                  int{!source.images.empty()} ==
              1,
          "a source needs one of 'csv', 'texts', 'text_file' and 'images'.");
  const Config given = given_options(source);
  for (const std::string& key : given.keys()) {
    if (key == "size" || key == "color" || key == "augment") {
      require(!source.images.empty() || !source.image.empty(), "'{}' is only for 'images', or a table's 'image'.", key);
    } else if (key.starts_with("mask_")) {
      require(!source.masks.empty(), "'{}' is only for 'masks'.", key);
    } else if (key == "prompt" || key == "length") {
      require(source.target.empty() && source.features.empty() && source.text.size() < 2 && source.image.empty() &&
                  !source.window && (!source.csv.empty() || (key == "length" && !source.text_file.empty())),
              "'{}' is only for a language model's {}'csv' with one 'text' and no 'target'.", key,
              key == "length" ? "'text_file', or its " : "");
    } else {
      require(!source.csv.empty(), "'{}' is only for 'csv'.", key);
    }
  }
  require(source.masks.empty() || !source.images.empty(), "'masks' is only for 'images'.");
  require(source.image.empty() || (source.text.empty() && !source.window),
          "'image' goes with neither 'text' nor 'window'.");
  require(source.label_separator.empty() || (!source.image.empty() && source.target.size() == 1),
          "'label_separator' needs an 'image', and one column as the 'target'.");
  require(source.size.size() <= 2, "'size' is [height, width], got {} numbers.", source.size.size());
  require(source.separator.size() <= 1 && source.separator.find_first_of("\"\r\n") == std::string::npos,
          "'separator' is one character, such as \";\" or \"\\t\"; got {}.", io::excerpt(source.separator));
  require(source.positive.size() <= 1, "'positive' names one class, got {}.", source.positive.size());
}

Encoding adjusted(Encoding encoding, const Source& source) {
  check_source(source);
  Source complete = source;
  if (source.window && !source.window->length && encoding.source.window)
    complete.window->length = encoding.source.window->length;
  const bool is_one_text = encoding.texts.size() == 1 && encoding.features.empty();
  const bool has_pictures =
      !source.images.empty() || !source.image.empty() || (!source.csv.empty() && !encoding.source.image.empty());
  require(
      encoding.has_pictures == has_pictures && (is_one_text || (source.texts.empty() && source.text_file.empty())),
      "the model is trained on {}, so it cannot take {}.{}", encoding.has_pictures ? "pictures" : "a table or on text",
      has_pictures ? "pictures"
                   : (!source.csv.empty() ? "a table" : (source.texts.empty() ? "a 'text_file'" : "a folder of texts")),
      encoding.has_pictures && !source.csv.empty() ? " If a column names pictures, write {csv: FILE, image: COLUMN}."
                                                   : "");
  require(source.images.empty() || encoding.features.empty(),
          "the model takes other columns beside each picture, so it needs a table like the one it was trained on.");
  Config options = write_options(encoding.source);
  // A separator shows in the file itself, and the next file may well have another.
  options.set("separator", "");
  // A prompt belongs to its column of texts.
  if (source.csv.empty() || (!source.text.empty() && source.text != encoding.texts)) options.set("prompt", "");
  // Each column has saved its own spelling, which the next file's other columns may overrule.
  for (const char* key : {"decimal", "day_first"}) {
    if (encoding.version > 1) options.set(key, nullptr);
  }
  Config given = given_options(complete);
  given.take("augment");
  for (const std::string& key : given.keys()) {
    require(file_keys().contains(key) || given.at(key) == options.at(key),
            "'{}' is {} here, but {} for the training data, whose encoding is used. Leave it out.", key, given.at(key),
            options.at(key));
    options.set(key, given.at(key));
  }
  encoding.source = read_options<Source>(options, "the source");
  // The targets of a column of lists have the names of its labels.
  if (!encoding.source.label_separator.empty()) return encoding;
  require((source.text.empty() || source.text.size() == encoding.texts.size()) &&
              (source.target.empty() || source.target.size() == encoding.targets.size()),
          "the training data has {} columns of 'text' and {} of 'target', and this must have as many.",
          encoding.texts.size(), encoding.targets.size());
  if (!source.text.empty()) encoding.texts = source.text;
  for (size_t i = 0; i < source.target.size(); ++i) encoding.targets[i].name = source.target[i];
  return encoding;
}

size_t text_input_count(const Encoding& encoding, const Model& model) {
  const bool has_one_place = !model.built() || model.inputs().size() == (encoding.shape().empty() ? 1 : 2);
  return encoding.texts.size() == 2 && has_one_place && input_tokenizer_of(model, 0) ? 1 : encoding.texts.size();
}

bool fit_to_inputs(Encoding& encoding, const Model& model) {
  const size_t beside = encoding.has_pictures && !encoding.features.empty() ? 1 : 0;
  if (model.inputs().size() != text_input_count(encoding, model) + (encoding.shape().empty() ? 0 : 1) + beside)
    return false;
  if (encoding.shape().empty()) return true;
  const Shape& batch = model.inputs()[model.inputs().size() - 1 - beside].shape();
  const Shape row(batch.begin() + 1, batch.end());
  if (encoding.has_pictures && row.rank() == 3 && row.known()) {
    if (row != encoding.shape()) encoding.source.size = {static_cast<int>(row[0]), static_cast<int>(row[1])};
  } else if (encoding.source.window && row.rank() == 2 && row.known()) {
    encoding.source.window->length = static_cast<int>(row[0]);
  }
  return row.known() ? row.elements() == encoding.shape().elements() : compatible(row, encoding.shape());
}

}  // namespace detail
}  // namespace lamina
