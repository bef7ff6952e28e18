#include "data/job_data.h"

#include <lamina/graph/detail/storage.h>
#include <lamina/layers/detail/adaptation.h>

#include <algorithm>

#include "datasets/dataset_state.h"
#include "fit/fit_data.h"
#include "jobs/job_config.h"

namespace lamina::detail {
namespace {

/// Null unless `config` is a map with this key.
const Config& part_of(const Config& config, const std::string& key) {
  static const Config absent;
  const Config* part = config.is_map() ? config.find(key) : nullptr;
  return part != nullptr ? *part : absent;
}

/// An error names the section's line, and then any file that it is about.
template <class Action>
auto in_section(const Config& section, Action action) {
  try {
    return action();
  } catch (InputError& error) {
    const std::string& file = error.where().file;
    if (!file.empty() && file != section.where().file && !file.starts_with("--") && !section.where().file.empty())
      throw InputError(error.what(), section.where());
    error.locate(section.where());
    throw;
  }
}

Source source_in(const Config& section, const char* name) {
  if (section.find("x") != nullptr || section.find("y") != nullptr)
    refuse_at(section.where(), "a table or a folder takes the place of both 'x' and 'y'. Name a column as `target`.");
  auto source = read_options<Source>(section, name);
  for (const auto& [key, path] :
       {std::pair("csv", &source.csv), {"texts", &source.texts}, {"images", &source.images}}) {
    if (section.find(key) != nullptr) *path = path_in(section.at(key));
  }
  located(section.where(), [&] { check_source(source); });
  return source;
}

const std::vector<Config>& entries_of(const Config& model) {
  static const std::vector<Config> none;
  return part_of(model, "layers").is_list() ? model.at("layers").items() : none;
}

bool has_input(const Config& model) {
  return !part_of(model, "input").is_null() || !part_of(model, "inputs").is_null();
}

/// A plain chain is built by its data, and needs no input before that.
bool is_plain_chain(const Config& model) {
  const auto is_plain = [](const Config& entry) {
    const std::string& name = entry.class_name();
    const Config& arguments = part_of(entry, name);
    return name != "Reuse" && name != "IntegerLookup" && !name.starts_with("ops.") &&
           part_of(arguments, "inputs").is_null() && part_of(arguments, "call").is_null();
  };
  return part_of(model, "outputs").is_null() && part_of(model, "weights").is_null() &&
         std::ranges::all_of(entries_of(model), is_plain);
}

/// Such a layer cannot be built before it has adapted.
bool lacks_its_width(const Config& entry) {
  const std::string& name = entry.class_name();
  const Config &arguments = part_of(entry, name), &mode = part_of(arguments, "output_mode");
  return (name == "TextVectorization" || name == "StringLookup" || name == "IntegerLookup") && !mode.is_null() &&
         mode != Config("int") && part_of(arguments, "vocabulary").is_null() &&
         part_of(arguments, "pad_to_max_tokens") != Config(true);
}

std::vector<std::string> input_names(const Config& model) {
  if (!part_of(model, "inputs").is_null()) return model.at("inputs").keys();
  const Config& name = part_of(part_of(model, "input"), "name");
  return {name.is_text() ? name.as_text() : "input"};
}

Config input_of(const Shape& shape, const char* dtype) {
  return Config::map({{"shape", write_value(shape)}, {"dtype", dtype}});
}

}  // namespace

bool is_source(const Config& section) {
  return section.is_map() && std::ranges::any_of(std::array{"csv", "texts", "images"},
                                                 [&](const char* key) { return section.find(key) != nullptr; });
}

Dataset load_encoded(const Model& model, const Config& section, const char* name, Advice& advice) {
  const Source source = source_in(section, name);
  return in_section(section, [&] { return load_source(model, source, Purpose::scoring, advice); });
}

JobData::JobData(const Config& config, const Fold* fold)
    : config_(config), fold_(fold), train_(part_of(part_of(config, "data"), "train")) {
  // The job refuses a wrong value, with the rest of `fit`.
  const Config &split = part_of(part_of(config, "fit"), "validation_split"), &seed = part_of(config, "seed");
  if (split.is_number() && split.as_real() > 0 && split.as_real() < 1 &&
      part_of(part_of(config, "data"), "validation").is_null())
    validation_split_ = split.as_real();
  if (!is_source(train_)) return;
  const Source source = source_in(train_, "data.train");
  const SplitOptions options = {validation_split_, seed.is_null() ? 0 : seed.as_integer()};
  in_section(train_, [&] { samples_.emplace(source, options, fold); });
}

bool JobData::is_needed_for_model(const Config& config) {
  const Config& model = part_of(config, "model");
  return !entries_of(model).empty() && (!has_input(model) || std::ranges::any_of(entries_of(model), lacks_its_width));
}

Config JobData::completed() const {
  Config config = config_;
  if (!is_needed_for_model(config) || (!samples_ && part_of(train_, "x").is_null())) return config;
  Config& model = *config.find("model");
  std::vector<Config> entries = entries_of(model);
  if (!has_input(model)) {
    std::vector<Config> found = inputs();
    model.take("input");
    model.take("inputs");
    for (Config& input : found) input.set_where(train_.where());
    if (found.size() == 1) model.set("input", found[0]);
    Config several = Config::map().set_where(train_.where());
    for (size_t i = 0; i < found.size(); ++i) several.set(format_text("input_{}", i), found[i]);
    if (found.size() > 1) model.set("inputs", several);
  }
  const std::vector<std::string> names = input_names(model);
  for (size_t input = 0; input < names.size(); ++input) {
    for (const size_t reader : readers_of_input(model, names[input])) {
      Config& entry = entries[reader];
      if (!lacks_its_width(entry)) continue;
      Config bare = entry;
      for (const char* key : {"inputs", "call"}) bare.find(entry.class_name())->take(key);
      const Layer layer = layer_registry().make(bare);
      located(entry.where(), [&] { adapt(layer, input); });
      const Config adapted = layer.config().arguments();
      for (const char* key : {"vocabulary", "idf_weights"}) entry.find(entry.class_name())->set(key, adapted.at(key));
    }
  }
  const Location where = model.at("layers").where();
  model.set("layers", Config::list(std::move(entries))).set_where(where);
  return config;
}

Config JobData::completed_for_training() const {
  const bool builds_itself = !samples_ && !part_of(train_, "x").is_list() && is_plain_chain(part_of(config_, "model"));
  return builds_itself ? config_ : completed();
}

PreparedData JobData::prepare(const Model& model, Advice& advice) const {
  return in_section(train_, [&] { return samples_.value().prepare(model, advice); });
}

std::vector<Config> JobData::inputs() const {
  std::vector<Config> found;
  if (samples_) {
    const Encoding& encoding = samples_->encoding();
    found.assign(encoding.texts.size(), input_of({1}, "string"));
    if (!encoding.shape().empty()) found.push_back(input_of(encoding.shape(), "float32"));
    return found;
  }
  for (size_t i = 0; i < train_.at("x").one_or_more().size(); ++i) {
    const Tensor row = training_array(i).read(Ints{0}).x[0];
    // A float32 would round large ids.
    const bool holds_ids =
        !is_floating(row.dtype()) && std::ranges::any_of(entries_of(config_.at("model")), [](const Config& entry) {
          return entry.class_name() == "IntegerLookup";
        });
    found.push_back(input_of({row.shape().begin() + 1, row.shape().end()}, holds_ids ? "int64" : "float32"));
  }
  return found;
}

Dataset JobData::training_array(size_t input) const {
  const std::vector<Config> sources = train_.at("x").one_or_more();
  if (input >= sources.size()) refuse_at(train_.at("x").where(), "the model has more inputs than 'x' has arrays.");
  return in_section(sources[input], [&] {
    NamedArray array = open_array(path_in(sources[input]), {});
    array.name = sources[input].as_text();
    const Dataset all = dataset_of({{array}});
    if (fold_ != nullptr) return split_at_fold(all, *fold_).train;
    return validation_split_ > 0 ? all.take(rows_before_split(all.rows(), validation_split_)) : all;
  });
}

void JobData::adapt(const Layer& layer, size_t input) const {
  const size_t texts = samples_ ? samples_->encoding().texts.size() : 0;
  require((as_text_reader(layer) != nullptr) == (input < texts), "{} needs {}, which this input of the data is not.",
          layer.class_name(), input < texts ? "numbers" : "text");
  if (input < texts && samples_) return as_text_reader(layer)->adapt(samples_->training_examples().texts[input]);
  Adaptable& lookup = *as_adaptable(layer);
  lookup.start_adapting();
  if (samples_) {
    const Examples& examples = samples_->training_examples();
    require(examples.fill != nullptr, "the data has only text, and no input for IntegerLookup.");
    std::vector<float> row(samples_->encoding().shape().elements());
    for (int64_t i = 0; i < examples.rows; ++i) {
      examples.fill(i, row.data());
      lookup.see(tensor(row, {1, row.size()}));
    }
  } else {
    for_each_piece(training_array(input), [&](const Data& piece) { lookup.see(piece.x[0]); });
  }
  lookup.finish_adapting();
}

}  // namespace lamina::detail
