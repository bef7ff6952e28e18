#include "run/onnx/metadata.h"

#include <lamina/io/internal/configs.h>
#include <lamina/layers/internal/core.h>

#include "core/encoding/tokenizers.h"
#include "core/model/provenance.h"
#include "core/model/text_form.h"
#include "data/picture_labels.h"
#include "data/text_padding.h"

namespace lamina::detail {
namespace {

using OnnxMetadata = std::map<std::string, std::string>;

Config tokenizer_settings(const Model& model, size_t input, const io::Tokenizer& tokenizer) {
  return Config::map({{"pad_id", tokenizer.pad_id()},
                      {"max_length", tokenizer.max_length()},
                      {"length", write_value(padded_token_count(model, input, false))},
                      {"lower_case", tokenizer.source().lower_case}});
}

Config vectorization_settings(const Model& model, size_t input, const Layer& reader, const Config& arguments) {
  const int32_t pad_id = as_text_reader(reader)->padding_number();
  return Config::map({{"pad_id", pad_id},
                      {"unknown_id", pad_id + 1},
                      {"length", arguments.at("output_sequence_length")},
                      {"may_be_padded", !has_open_length(model, input) || !is_changed_by_padding(model, input)},
                      {"standardize", arguments.at("standardize")},
                      {"split", arguments.at("split")},
                      {"ngrams", arguments.at("ngrams")}});
}

void add_text_metadata(OnnxMetadata& metadata, const Model& model, size_t input,
                       const std::optional<Encoding>& encoding) {
  const std::string prefix = model.input_names()[input] + "/";
  Config settings;
  if (const SharedTokenizer tokenizer = tokenizer_of(model, input)) {
    for (const auto& [name, content] : tokenizer->source().files) metadata[prefix + name] = content;
    settings = tokenizer_settings(model, input, *tokenizer);
  } else if (const std::optional<Layer> reader = text_layer_of(model, input); reader && reader->traits().splits_text) {
    require(!as_text_reader(*reader)->lacks_vocabulary(), "{} '{}' has no vocabulary. Give it one, or let it adapt.",
            reader->class_name(), reader->name());
    const Config arguments = reader->config().arguments();
    metadata[prefix + "vocabulary"] = io::to_json(arguments.at("vocabulary"));
    settings = vectorization_settings(model, input, *reader, arguments);
  }
  if (const std::optional<TextForm> form = model.inputs().size() == 1 ? text_form_of(model) : std::nullopt;
      form && !form->end_ids.empty()) {
    if (settings.is_null()) settings = Config::map({{"bytes", true}, {"max_length", form->length}});
    settings.set("begin_id", write_value(form->begin_id));
    settings.set("end_ids", write_value(form->end_ids));
  }
  if (settings.is_null()) return;
  if (encoding && !encoding->source.text.empty() && input < encoding->texts.size()) {
    const bool is_pair = text_input_count(*encoding, model) < encoding->texts.size();
    settings.set("columns", is_pair ? encoding->texts.config() : Names(encoding->texts[input]).config());
  }
  metadata[prefix + "text"] = io::to_json(settings);
}

Config picture_settings(const Encoding& encoding) {
  const Shape shape = encoding.shape();
  const PictureResizing stretching = {.filter = "bilinear"};
  Config settings = Config::map({{"height", int64_t{shape[0]}},
                                 {"width", int64_t{shape[1]}},
                                 {"color", encoding.source.color},
                                 {"on_white", encoding.pictures_as_shown},
                                 {"resizing", write_options(encoding.resizing.value_or(stretching))}});
  settings.find("resizing")->set("antialias", encoding.resizing.has_value());
  return settings;
}

/// Dates and numbers have the same type in ONNX, and runtimes do not show an input's description.
Config column_settings(const Encoding& encoding) {
  Config columns = Config::list();
  for (const ColumnEncoding& column : encoding.features) {
    Config entry = Config::map({{"name", column.name}, {"kind", column.kind}});
    if (const std::string unit = column.spelling.unit.value_or(""); !unit.empty()) entry.set("unit", unit);
    columns.push_back(std::move(entry));
  }
  return columns;
}

void add_target_metadata(OnnxMetadata& metadata, const Model& model, const Encoding& encoding) {
  if (encoding.targets.empty()) return;
  Config targets = Config::list();
  Names names;
  for (const ColumnEncoding& target : encoding.targets) {
    Config entry = Config::map({{"name", target.name}});
    if (target.is_category()) entry.set("classes", target.categories.config());
    targets.push_back(std::move(entry));
    names.push_back(target.name);
  }
  metadata["targets"] = io::to_json(targets);
  if (encoding.targets.size() == 1 && encoding.targets[0].is_category()) {
    metadata["class_names"] = io::to_json(encoding.class_names().config());
  } else if (predicts_labels(model)) {
    metadata["class_names"] = io::to_json(names.config());
  }
}

}  // namespace

OnnxMetadata onnx_metadata(const Model& model) {
  OnnxMetadata metadata;
  const std::optional<Encoding> encoding = encoding_of(model);
  for (size_t input = 0; input < model.inputs().size(); ++input) add_text_metadata(metadata, model, input, encoding);
  if (!encoding) return metadata;
  add_target_metadata(metadata, model, *encoding);
  if (!encoding->features.empty()) metadata["columns"] = io::to_json(column_settings(*encoding));
  if (encoding->has_pictures) metadata[model.input_names()[0] + "/picture"] = io::to_json(picture_settings(*encoding));
  if (const std::optional<WindowOptions>& window = encoding->source.window) {
    metadata["series"] = io::to_json(Config::map(
        {{"horizons", write_value(std::vector<int>(window->horizon))}, {"time_step", encoding->time_step}}));
  }
  return metadata;
}

}  // namespace lamina::detail
