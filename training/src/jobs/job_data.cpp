#include "jobs/job_data.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/hub.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/base/layer_classes.h"
#include "core/datasets/dataset_state.h"
#include "core/encoding/tokenizers.h"
#include "core/fit/array_split.h"
#include "data/augmented.h"
#include "data/next_tokens.h"
#include "data/picture_table.h"
#include "data/source_opening.h"
#include "jobs/edited_forecaster.h"
#include "jobs/job_config.h"
#include "jobs/picture_sizes.h"
#include "run/saving/data_meaning.h"

namespace lamina::detail {

Source source_in(const Config& section, const char* name) {
  if (section.find("x") != nullptr || section.find("y") != nullptr)
    refuse_at(section.where(), "a table or a folder takes the place of both 'x' and 'y'. Name a column as `target`.");
  Config plain = section;
  const Config layers = plain.take("augment");
  auto source = read_source(plain, name);
  source.augment = augmentation_in(layers);
  for (const auto& [key, path] : {std::pair("csv", &source.csv),
                                  {"texts", &source.texts},
                                  {"text_file", &source.text_file},
                                  {"images", &source.images},
                                  {"masks", &source.masks}}) {
    if (section.find(key) != nullptr) *path = path_in(section.at(key));
  }
  located(section.where(), [&] { check_source(source); });
  return source;
}

namespace {

const std::vector<Config>& entries_of(const Config& model) {
  static const std::vector<Config> none;
  return part_of(model, "layers").is_list() ? model.at("layers").items() : none;
}

bool has_input(const Config& model) {
  return !part_of(model, "input").is_null() || !part_of(model, "inputs").is_null();
}

/// Whether a layer of this class, with these arguments, tells apart whole numbers that float32 does not.
bool reads_large_ids(const std::string& class_name, const Config& arguments) {
  if (!layer_traits(class_name).reads_ids) return false;
  Config count = part_of(arguments, "input_dim");
  for (const ClassInfo& info : layer_registry().classes()) {
    if (info.name != class_name || !info.arguments || !count.is_null()) continue;
    const auto option = std::ranges::find(*info.arguments, "input_dim", &Argument::name);
    if (option != info.arguments->end()) count = option->default_value;
  }
  return !count.is_number() || count.as_real() > most_float32_ids;
}

/// Whether this part of a model holds such a layer.
bool has_id_lookup(const Config& config) {
  if (config.is_list()) return std::ranges::any_of(config.items(), has_id_lookup);
  if (!config.is_map()) return config.is_text() && reads_large_ids(config.as_text(), {});
  return std::ranges::any_of(config.keys(), [&](const std::string& key) {
    return reads_large_ids(key, config.at(key)) || has_id_lookup(config.at(key));
  });
}

/// A plain chain is built by its data, and needs no input before that.
bool is_plain_chain(const Config& model) {
  const auto is_plain = [](const Config& entry) {
    const std::string& name = entry.class_name();
    const Config& arguments = part_of(entry, name);
    return name != "Reuse" && !has_id_lookup(entry) && !name.starts_with("ops.") &&
           part_of(arguments, "inputs").is_null() && part_of(arguments, "call").is_null();
  };
  return part_of(model, "outputs").is_null() && part_of(model, "weights").is_null() &&
         std::ranges::all_of(entries_of(model), is_plain);
}

/// Such a layer cannot be built before it has adapted.
bool lacks_its_width(const Config& entry) {
  const std::string& name = entry.class_name();
  const Config &arguments = part_of(entry, name), &mode = part_of(arguments, "output_mode");
  return layer_traits(name).is_lookup && name != "Discretization" && !mode.is_null() && mode != Config("int") &&
         part_of(arguments, "vocabulary").is_null() && part_of(arguments, "pad_to_max_tokens") != Config(true);
}

/// A table's other columns are an input beside its texts only if `features` lists them.
void check_reads_only_texts(const Config& model, size_t texts) {
  const std::string next = format_text("input_{}", texts);
  for (const Config& entry : entries_of(model)) {
    const Config& inputs = part_of(part_of(entry, entry.class_name()), "inputs");
    if (std::ranges::count(inputs.one_or_more(), Config(next)) == 0) continue;
    refuse_at(inputs.where(),
              "{} reads '{}', but the data gives only its `text`. List the columns of that input in `features`.",
              entry.class_name(), next);
  }
}

std::vector<std::string> input_names(const Config& model) {
  if (!part_of(model, "inputs").is_null()) return model.at("inputs").keys();
  const Config& name = part_of(part_of(model, "input"), "name");
  return {name.is_text() ? name.as_text() : "input"};
}

/// The `weights`, or else the first saved model among the layers. Empty if there is neither.
io::ModelFile base_of(const Config& model) {
  const Config& weights = part_of(model, "weights");
  const Config* file = weights.is_map() ? &part_of(weights, "file") : &weights;
  Config size;
  for (const Config& entry : entries_of(model)) {
    if (!file->is_null()) break;
    file = &part_of(part_of(entry, "Model"), "file");
    size = part_of(part_of(entry, "Model"), "size");
  }
  if (!file->is_text()) return {};
  if (const std::optional<Encoding> encoding = picture_encoding_of(*file, size)) {
    io::ModelFile published;
    published.attachments = with_encoding({}, *encoding);
    return published;
  }
  io::ModelFile base = reading(*file, [](const std::string& path) {
    // Loading the model will say what is wrong with such a path.
    return io::is_model_file(path) ? io::read_model_file(path, registered_layer_class, {.defers_training_state = true})
                                   : io::ModelFile();
  });
  for (auto& entry : base.weights) entry.second.values.clear();
  base.legacy_layers.reset();
  // Their names show whether it has a tokenizer.
  for (auto& entry : base.extra_arrays) entry.second = {};
  return base;
}

/// Whether two texts are a pair for one input: the base has a tokenizer, and nothing reads the last of the inputs that
/// the data would give otherwise.
bool takes_text_pair(const Config& model, const io::ModelFile& base, size_t inputs) {
  bool is_published = false;
  for (const Config& entry : entries_of(model)) {
    const Config &arguments = part_of(entry, entry.class_name()), &file = part_of(part_of(entry, "Model"), "file");
    if (std::ranges::count(part_of(arguments, "inputs").one_or_more(), Config(format_text("input_{}", inputs - 1))) > 0)
      return false;
    is_published |= file.is_text() && io::is_published_model(path_in(file));
  }
  if (is_published || !has_tokenizer(base)) return is_published;
  return base.architecture.is_null() || input_names(base.architecture.arguments()).size() < inputs;
}

/// The loss of the first output, for what only the config can tell.
std::optional<Loss> first_loss_in(const Config& config) {
  const Losses losses =
      CompileOptions::from_config(Config::map({{"loss", part_of(part_of(config, "compile"), "loss")}})).loss;
  return losses.items.empty() ? losses.value : losses.items[0].value;
}

Config input_of(const Shape& shape, const char* dtype) {
  return Config::map({{"shape", write_value(shape)}, {"dtype", dtype}});
}

}  // namespace

bool is_source(const Config& section) {
  return section.is_map() && std::ranges::any_of(std::array{"csv", "texts", "text_file", "images", "masks"},
                                                 [&](const char* key) { return section.find(key) != nullptr; });
}

Dataset load_encoded(const Model& model, const Config& section, const char* name, Advice& advice) {
  const Source source = source_in(section, name);
  return in_section(section, [&] { return load_source(model, source, Purpose::scoring, advice); });
}

JobData::JobData(const Config& config, const Fold* fold, std::optional<Config> first_attachments)
    : config_(config),
      first_attachments_(FirstDefaults::apply() ? first_attachments.value_or(Config()) : std::move(first_attachments)),
      train_(part_of(part_of(config, "data"), "train")) {
  // The job refuses a wrong value, with the rest of `fit`.
  const Config &split = part_of(part_of(config, "fit"), "validation_split"), &seed = part_of(config, "seed");
  if (split.is_number() && split.as_real() > 0 && split.as_real() < 1 &&
      part_of(part_of(config, "data"), "validation").is_null())
    rule_.fraction = split.as_real();
  if (fold != nullptr) rule_.fold = *fold;
  rule_.has_first_defaults = has_first_defaults();
  rule_.seed = seed.is_null() ? 0 : seed.as_integer();

  const FirstDefaults first(has_first_defaults());
  if (is_needed_for_model(config) && !has_first_defaults()) base_ = base_of(config.at("model"));
  if (!is_source(train_)) {
    if (const Config& way = part_of(train_, "split"); !way.is_null())
      rule_.way = read_options<Source>(Config::map({{"split", way}}), "data.train").split;
    return;
  }
  const Source& source = source_.emplace(source_in(train_, "data.train"));
  if (!is_needed_for_model(config) && first_attachments_.value_or(Config()).is_null()) return;
  in_section(train_, [&] {
    const std::optional<Encoding> of_base = encoding_in(base_.attachments);
    require(gives_pictures(source) || !of_base || !of_base->resizing,
            "the pretrained model takes pictures, so its data is `images: FOLDER`, with a subfolder for each class.");
    try {
      samples_.emplace(source, rule_, encoding_in(first_attachments_.value_or(base_.attachments)));
    } catch (const InputError&) {
      // Only the built model shows whether weights that read the inputs are among those that it loads.
      if (base_.attachments.is_null() || part_of(config.at("model"), "weights").is_text()) throw;
      // Without the base's size, the cause would be lost behind a plea for one.
      if (gives_pictures(source) && source.size.empty()) throw;
      samples_.emplace(source, rule_);
    }
  });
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
  if (samples_) check_forecaster_slots(entries, samples_->encoding());
  if (!has_input(model)) {
    std::vector<Config> found = inputs();
    if (samples_ && samples_->encoding().shape().empty()) check_reads_only_texts(model, found.size());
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
      const Config* saved = part_of(model, "weights").is_null() ? nullptr : saved_lookup_for(layer, base_);
      // Loading could no longer tell a vocabulary that is made here from a given one.
      if (saved == nullptr && !part_of(model, "weights").is_null() && !has_first_defaults() &&
          (!base_.weights.empty() || base_.is_from_keras2)) {
        refuse_at(
            entry.where(),
            "the file in 'weights' lacks the vocabulary of this {}, and a new one would number the tokens in another "
            "way. Load the weights from the .keras file, or give the layer its 'vocabulary'. If the weights that read "
            "it "
            "are not to be loaded, give it 'pad_to_max_tokens'.",
            entry.class_name());
      }
      if (saved == nullptr) located(entry.where(), [&] { adapt(layer, input); });
      const Config adapted = saved != nullptr ? *saved : layer.config().arguments();
      for (const char* key : {"vocabulary", "idf_weights"})
        entry.find(entry.class_name())->set(key, part_of(adapted, key));
    }
  }
  const Location where = model.at("layers").where();
  model.set("layers", Config::list(std::move(entries))).set_where(where);
  return config;
}

Config JobData::completed_for_training() const {
  const bool builds_itself = !source_ && !part_of(train_, "x").is_list() && is_plain_chain(part_of(config_, "model"));
  return builds_itself ? config_ : completed();
}

bool JobData::is_for_language_model(const Model& model) const {
  return source_ && has_only_text(*source_) && learns_next_tokens(model, {.source = *source_, .texts = "text"});
}

PreparedData JobData::prepare(const Model& model, Advice& advice) const {
  return in_section(train_, [&] {
    std::optional<TrainingSamples> opened;
    const TrainingSamples& samples =
        samples_ ? *samples_ : opened.emplace(TrainingSamples::for_model(model, source_.value(), rule_));
    return first_attachments_ ? samples.resume(model, *first_attachments_, advice) : samples.prepare(model, advice);
  });
}

std::vector<Config> JobData::inputs() const {
  std::vector<Config> found;
  if (samples_) {
    const Encoding& encoding = samples_->encoding();
    const std::string& first = entries_of(config_.at("model")).at(0).class_name();
    if (has_only_text(encoding) && !layer_traits(first).reads_text && first != "Hashing")
      return {input_of({unknown}, "int32")};
    found.assign(encoding.texts.size(), input_of({1}, "string"));
    const bool holds_ids = encoding.gives_whole_numbers() && has_id_lookup(config_.at("model"));
    for (const Shape& shape : input_shapes(encoding))
      found.push_back(input_of(shape, holds_ids && !encoding.has_pictures ? "int64" : "float32"));
    if (encoding.texts.size() == 2 && takes_text_pair(config_.at("model"), base_, found.size()))
      found.erase(found.begin());
    return found;
  }
  for (size_t i = 0; i < train_.at("x").one_or_more().size(); ++i) {
    const Tensor row = open_input(i).read(Ints{0}).x[0];
    // A float32 would round large ids.
    const bool holds_ids = !is_floating(row.dtype()) && has_id_lookup(config_.at("model"));
    found.push_back(input_of({row.shape().begin() + 1, row.shape().end()}, holds_ids ? "int64" : "float32"));
  }
  return found;
}

Dataset JobData::open_input(size_t input, const Config& targets) const {
  const std::vector<Config> sources = train_.at("x").one_or_more();
  if (input >= sources.size()) refuse_at(train_.at("x").where(), "the model has more inputs than 'x' has arrays.");
  const auto opened = [](const Config& source) {
    NamedArray array = in_section(source, [&] { return open_array(path_in(source), {}); });
    array.name = source.as_text();
    return NamedArrays{array};
  };
  const NamedData arrays = {opened(sources[input]), targets.is_text() ? opened(targets) : NamedArrays()};
  return in_section(sources[input], [&] { return dataset_of(arrays); });
}

Dataset JobData::training_array(size_t input) const {
  if (!rule_.splits()) return open_input(input);
  // The targets may decide the split.
  const std::vector<Config> targets = part_of(train_, "y").one_or_more();
  Advice said_later;
  return split_dataset(open_input(input, targets.empty() ? Config() : targets[0]), rule_, first_loss_in(config_),
                       said_later)
      .train;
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
    const IdFill id_fill = examples.id_fill ? examples.id_fill(DType::int64) : IdFill();
    std::vector<float> row(samples_->encoding().shape().elements());
    Ints ids(row.size());
    for (int64_t i = 0; i < examples.rows; ++i) {
      id_fill ? id_fill(i, ids.data()) : examples.fill(i, row.data());
      lookup.see(id_fill ? tensor(ids, {1, ids.size()}) : tensor(row, {1, row.size()}));
    }
  } else {
    for_each_piece(training_array(input), [&](const Data& piece) { lookup.see(piece.x[0]); });
  }
  lookup.finish_adapting();
}

}  // namespace lamina::detail
