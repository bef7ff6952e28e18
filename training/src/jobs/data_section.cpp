#include "jobs/data_section.h"

#include <lamina/graph/processes.h>

#include "core/checks/data_check.h"
#include "core/checks/dataset_check.h"
#include "core/checks/run_start.h"
#include "core/datasets/batches.h"
#include "core/fit/array_split.h"
#include "core/fit/class_weights.h"
#include "core/model/model_state.h"
#include "core/model/provenance.h"
#include "data/augmented.h"
#include "data/encoded_arrays.h"

namespace lamina::detail {
namespace {

constexpr std::string_view train_name = "data.train";

/// `sources` is one source or a list. `tensors` are the model's inputs, whose types save a conversion, or nothing.
NamedArrays load_arrays(const Config& sources, const Tensors& tensors) {
  NamedArrays arrays;
  for (const Config& source : sources.one_or_more()) {
    if (source.is_map())
      refuse_at(
          source.where(),
          "an array is file.npy, file.npz:key, file.h5:/dataset or an IDX file. A table or a folder takes the place of "
          "both 'x' and 'y', as `train: {{csv: FILE, target: COLUMN}}`.");
    const std::optional<DType> dtype =
        arrays.size() < tensors.size() ? std::optional(tensors[arrays.size()].dtype()) : std::nullopt;
    NamedArray& array =
        arrays.emplace_back(reading(source, [&](const std::string& path) { return open_array(path, dtype); }));
    array.name = source.as_text();
    array.where = source.where();
  }
  return arrays;
}

}  // namespace

Dataset open_arrays(const Model& model, const Config& x, const Config& y, const Config& sample_weight) {
  if (model.built()) require_array_count(x.one_or_more().size(), model.input_names(), "input", x.where());
  return dataset_of({load_arrays(x, model.inputs()), load_arrays(y, {}),
                     sample_weight.is_null() ? NamedArrays() : load_arrays(sample_weight, {})});
}

Dataset load_section(const Model& model, const Config& section, const char* name, Advice& advice) {
  if (!section.is_map())
    refuse_at(section.where(), "{} needs {{x: SOURCE, y: SOURCE}}, or a map with 'csv', 'texts' or 'images'; got {}.",
              name, section);
  if (const Config* layers = section.find("augment"); layers != nullptr && !layers->is_null() && name != train_name)
    refuse_at(layers->where(), "'augment' is only for data.train, since only training pictures are changed.");
  if (is_source(section)) return load_encoded(model, section, name, advice);
  section.allow_only({"x", "y", "sample_weight", "split", "encoded", "augment", "csv", "texts", "text_file", "images"},
                     name);
  return located(section.where(), [&] {
    const Config& x = required_section(section, "x", name);
    const bool has_targets = section.find("y") != nullptr || takes_targets(compile_options_of(model));
    const Config y = has_targets ? required_section(section, "y", name) : Config::list();
    const Config *weights = section.find("sample_weight"), *encoded = section.find("encoded");
    if ((encoded == nullptr || !encoded->as_bool()) && !RunStart::is_resumed_run() && x.is_text())
      reading(x, [&](const std::string& path) { require_no_raw_arrays(model, {path}, "`encoded: true`"); });
    return checked_dataset(model, open_arrays(model, x, y, weights != nullptr ? *weights : Config()));
  });
}

bool DataReader::has_only_clients() const { return is_federated && process_rank() != 0; }

void DataReader::require_batches(const Dataset& rows) const {
  Batches(rows, settings.batch_size, model.inputs(), current_ranks());
}

std::optional<Dataset> DataReader::validation() const {
  const Config* section = validation_section();
  if (section == nullptr || has_only_clients()) return {};
  Dataset rows = load_section(model, *section, "data.validation", advice);
  located(section->where(), [&] { require_batches(rows); });
  return rows;
}

PreparedData DataReader::all(const JobData& training, const Fold* fold) const {
  const Config& section = required_section(config, "data", "a config");
  const Config* given = validation_section();
  PreparedData rows =
      training.has_source()
          ? training.prepare(model, advice)
          : PreparedData{load_section(model, required_section(section, "train", "data"), "data.train", advice)};
  if (settings.validation_split != 0 && (fold != nullptr || given != nullptr)) {
    advice.push_back(format_text("{}: 'validation_split' is not used, because there is {}.",
                                 place_of("validation_split"), fold != nullptr ? "--folds" : "data.validation"));
  }
  if (fold != nullptr && given != nullptr)
    advice.push_back(
        format_text("{}: data.validation is not used: --folds validates on training rows.", given->where()));
  if (fold == nullptr && given != nullptr) {
    rows.validation = validation();
  } else {
    located(fold != nullptr ? Location{"--folds"} : place_of("validation_split"), [&] {
      if (!training.has_source()) split(rows, training.split_rule());
      if (rows.validation) require_batches(*rows.validation);
    });
  }
  located(place_of("class_weight"), [&] {
    const ClassWeight weights = by_class_number(settings.class_weight, class_names(model));
    rows.train = with_class_weights(rows.train, weights, losses_of(model));
  });
  // A source has its own.
  if (const Config& layers = part_of(part_of(section, "train"), "augment"); !training.has_source())
    rows.train = located(layers.where(), [&] { return augmented(rows.train, augmentation_in(layers), model); });
  return rows;
}

void DataReader::split(PreparedData& rows, SplitRule rule) const {
  if (!rule.splits()) return;
  rule.trained = *provenance_of(model).trained_rows();
  require(rule.trained.empty() || encoding_of(model).value_or(Encoding()).features.empty(),
          "in encoded arrays, the rows of the table that the model has trained on cannot be told from new ones. Give "
          "the rows as a table, or give `data.validation`.");
  const SplitData parts = split_for(rows.train, rule, losses_of(model), advice);
  rows = {parts.train, parts.validation};
  if (!rule.fold) require_batches(rows.train);
}

const Config* DataReader::validation_section() const {
  const Config* data = config.find("data");
  if (data == nullptr || data->is_null()) return nullptr;
  data->allow_only({"train", "validation"}, "data");
  const Config* section = data->find("validation");
  return section != nullptr && !section->is_null() ? section : nullptr;
}

Location DataReader::place_of(const char* key) const {
  const Config* fit = config.find("fit");
  return fit != nullptr && fit->find(key) != nullptr ? fit->at(key).where() : Location();
}

}  // namespace lamina::detail
