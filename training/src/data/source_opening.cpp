#include "data/source_opening.h"

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/text.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/internal/network.h>

#include <algorithm>

#include "core/model/language_model.h"
#include "core/model/model_state.h"
#include "core/model/pixel_scale.h"
#include "data/encoded_arrays.h"
#include "data/mask_encoding.h"
#include "data/mask_samples.h"
#include "data/model_data.h"
#include "data/next_tokens.h"
#include "data/picture_reading.h"
#include "data/picture_rows.h"
#include "data/picture_table.h"
#include "data/shared_reading.h"
#include "data/text_file.h"
#include "data/text_inputs.h"

namespace lamina::detail {
namespace {

bool was_trained_on_columns(const Model& model) {
  const std::optional<Encoding> encoding = encoding_of(model);
  return encoding && !encoding->source.text.empty();
}

/// For a model that was not trained on such a source, as far as it needs no statistics.
Encoding encoding_from(const Model& model, Source source) {
  check_source(source);
  require(source.csv.empty() || ((!source.text.empty() || !source.image.empty()) && source.features.empty()),
          "the model was not trained on a table, so it knows neither its columns nor their statistics.");
  const bool has_pictures = gives_pictures(source);
  source.augment.clear();
  if (has_pictures && source.size.empty()) {
    const Shape& shape = model.inputs().at(0).shape();
    require(shape.rank() == 4 && shape[1].known() && shape[2].known() && (shape[3] == 1 || shape[3] == 3),
            "the model's input has shape {}, which is no size of pictures. Write {{images: FOLDER, size: [H, W]}}.",
            shape);
    source.size = {static_cast<int>(shape[1]), static_cast<int>(shape[2])};
    source.color = shape[3] == 1 ? "gray" : "rgb";
  }
  return {.source = source,
          .has_pictures = has_pictures,
          .texts = source.texts.empty() && source.text_file.empty() ? source.text : Names("text"),
          .pictures_as_shown = has_pictures && sees_pictures_as_shown(model)};
}

/// A model that was trained on a folder of texts, or elsewhere, reads a table's column `text` unless it is told
/// another.
std::unique_ptr<Samples> open_with_text_hint(const std::string& path, const Encoding& encoding, Purpose purpose) {
  try {
    return open_source(path, encoding, purpose);
  } catch (const InputError& error) {
    if (!encoding.source.text.empty() || encoding.texts.empty() ||
        !error.cause().starts_with("the table has no column 'text'"))
      throw;
    refuse_at(error.where(), "{} Name the one with the texts: {{csv: FILE, text: COLUMN}}.", error.cause());
  }
}

/// How many classes the model's only output tells apart, if its shape says so.
std::optional<int64_t> class_count_of(const Model& model) {
  if (model.outputs().size() != 1) return {};
  const Shape& shape = model.outputs()[0].shape();
  const Dim units = shape.rank() > 1 ? shape.back() : Dim(1);
  return units.known() ? std::optional(std::max<int64_t>(units, 2)) : std::nullopt;
}

/// Nothing for the source of an array.
std::optional<Source> source_of(const Model& model, const std::string& name) {
  const std::string lower = io::folded(name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name);
  const auto ends_with = [&](std::initializer_list<const char*> endings) {
    return std::any_of(endings.begin(), endings.end(), [&](const char* ending) { return lower.ends_with(ending); });
  };
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(name, ignored);
  const bool continues_text = is_language_model(model), reads_text = continues_text || takes_text(model, 0);
  if (name.starts_with('{'))
    return located({"--x"}, [&] { return read_source(parse_yaml(name, "--x"), "the source"); });
  if (is_folder ? reads_text : ends_with({".txt"}) && reads_text && (continues_text || !was_trained_on_columns(model)))
    return Source{.texts = name};
  const bool has_no_ending = !std::filesystem::path(name).has_extension();
  if (continues_text && (has_no_ending || ends_with({".md", ".rst", ".text"}))) return Source{.texts = name};
  if (is_folder || io::is_of_kind(name, io::FileKind::picture)) return Source{.images = name};
  if (ends_with({".xlsx", ".xlsm", ".xls", ".ods"})) refuse_at({name}, "this is a workbook. Save its table as CSV.");
  return ends_with({".csv", ".tsv", ".tab", ".txt"}) ? std::optional(Source{.csv = name}) : std::nullopt;
}

/// Nothing unless the model is to predict the source's next tokens.
std::optional<Dataset> next_tokens_in(const Model& model, Source source, Advice& advice) {
  std::error_code ignored;
  if (!source.texts.empty() && is_language_model(model)) {
    require(!std::filesystem::is_directory(source.texts, ignored),
            "a language model takes a 'text_file' or a table's 'text', but no folder.");
    source.text_file = std::exchange(source.texts, {});
  }
  if (source.csv.empty() && source.text_file.empty()) return {};
  const Encoding encoding = encoding_for(model, source);
  if (!learns_next_tokens(model, encoding)) return {};
  const std::unique_ptr<Samples> samples = open_with_text_hint(path_of(source), encoding, Purpose::scoring);
  const Examples examples = samples->examples(samples->items(), {});
  advice.insert(advice.end(), samples->notes.begin(), samples->notes.end());
  const NextTokens tokens(model, encoding);
  encoding.predicts_tokens ? compile_for_tokens(model) : tokens.settle();
  return tokens.rows(examples, path_of(source), advice);
}

}  // namespace

Encoding encoding_for(const Model& model, const Source& source) {
  std::optional<Encoding> saved = encoding_of(model);
  // A published model does not say whether it was trained on single texts or on pairs.
  if (saved && saved->source.text.empty() && source.text.size() == 2 && input_tokenizer_of(model, 0))
    saved->texts = source.text;
  Encoding encoding = saved ? adjusted(*saved, source) : encoding_from(model, source);
  encoding.source.csv = source.csv;
  encoding.source.text_file = source.text_file;
  encoding.source.masks = source.masks;
  return encoding;
}

std::unique_ptr<Samples> open_source(const std::string& path, const Encoding& encoding, Purpose purpose) {
  return located({path}, [&] {
    try {
      if (purpose != Purpose::predicting && (!encoding.source.masks.empty() || has_masks(encoding)))
        return open_masked_pictures(path, encoding, purpose);
      if (!encoding.source.text_file.empty()) return open_text_file(path, encoding);
      if (encoding.source.csv.empty()) return open_folder(path, encoding, purpose);
      if (encoding.has_pictures) return open_picture_table(path, encoding, purpose);
      return is_reading_shared() ? open_table_on_first_rank(path, encoding, purpose)
                                 : open_table(path, encoding, purpose);
    } catch (const std::bad_alloc&) {
      refuse("there is not enough memory to read it.");
    }
  });
}

std::unique_ptr<Samples> open_for(const Model& model, const Source& source, Purpose purpose) {
  const std::string& path = path_of(source);
  return located({path}, [&] {
    Encoding encoding = encoding_for(model, source);
    require(source.text_file.empty(), "'text_file' is only for training and scoring a language model.");
    const bool lacks_class_names = !encoding_of(model) || (encoding.resizing && encoding.targets.empty());
    if (purpose == Purpose::predicting || !lacks_class_names) return open_with_text_hint(path, encoding, purpose);
    // Then the classes are the source's own, in sorted order, as Keras numbers them.
    const std::optional<int64_t> classes = class_count_of(model);
    if (source.csv.empty() && source.masks.empty() && classes && !FirstDefaults::apply())
      return open_folder_of_classes(path, encoding, *classes);
    encoding.texts.clear();
    if (!source.masks.empty()) encoding.resizing.reset();
    std::unique_ptr<Samples> samples = open_source(path, encoding, Purpose::learning);
    samples->learn(samples->items());
    if (const Config numbers = mask_values_as_classes(samples->encoding, classes.value_or(0)); !numbers.is_null()) {
      samples->encoding.source.mask_classes = numbers;
      samples->notes.clear();
      samples->learn(samples->items());
    }
    samples->encoding.rounds_pixels = encoding.rounds_pixels;
    return samples;
  });
}

Dataset load_source(const Model& model, const Source& source, Purpose purpose, Advice& advice) {
  const std::string& path = path_of(source);
  if (purpose == Purpose::scoring) {
    if (std::optional<Dataset> rows = located({path}, [&] { return next_tokens_in(model, source, advice); }))
      return *rows;
  }
  const std::unique_ptr<Samples> samples = open_for(model, source, purpose);
  return located({path}, [&] {
    const Examples examples = samples->examples(samples->items(), {});
    advice.insert(advice.end(), samples->notes.begin(), samples->notes.end());
    return dataset_for(model, samples->encoding, examples, path, purpose);
  });
}

void require_no_raw_arrays(const Model& model, const std::vector<std::string>& x, std::string_view option) {
  const std::optional<Encoding> encoding = encoding_of(model);
  if (!encoding || encoding->features.empty() || x.empty() || source_named(model, x)) return;
  refuse_at(
      {x.back()},
      "the model was trained on a table, and takes its columns encoded: standardized, and one-hot for categories. "
      "Give the rows as a table; or, if this array is encoded already, as by `lamina encode`, add {}.",
      option);
}

std::optional<Source> source_named(const Model& model, const std::vector<std::string>& x) {
  for (const std::string& name : x) {
    std::optional<Source> source = source_of(model, name);
    if (!source) continue;
    if (x.size() > 1)
      refuse_at({name}, "a table or a folder gives all of the model's inputs, so it must be the only --x.");
    return source;
  }
  return {};
}

std::unique_ptr<Samples> open_named(const Model& model, const std::vector<std::string>& x) {
  const auto are_all = [&](std::string Source::*kind) {
    return std::ranges::all_of(
        x, [&](const std::string& name) { return source_of(model, name).value_or(Source()).*kind == name; });
  };
  // One such file may be a table, but a model takes only one table.
  const bool are_texts =
      are_all(&Source::texts) || (takes_text(model, 0) && std::ranges::all_of(x, [](const std::string& name) {
                                    return io::is_of_kind(name, io::FileKind::text);
                                  }));
  if (x.size() > 1 && (are_all(&Source::images) || are_texts)) {
    const Source first = are_texts ? Source{.texts = x[0]} : Source{.images = x[0]};
    return open_files(x, located({x[0]}, [&] { return encoding_for(model, first); }));
  }
  const std::optional<Source> source = source_named(model, x);
  return source ? open_for(model, *source, Purpose::predicting) : nullptr;
}

std::vector<std::string> paths_named(const Model& model, const std::vector<std::string>& x) {
  std::vector<std::string> paths = x;
  for (std::string& path : paths) {
    if (const std::optional<Source> source = source_of(model, path)) path = path_of(*source);
  }
  return paths;
}

}  // namespace lamina::detail
