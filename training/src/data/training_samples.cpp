#include "data/training_samples.h"

#include <lamina/io/internal/text.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

#include "core/checks/run_start.h"
#include "core/datasets/dataset_state.h"
#include "core/fit/array_split.h"
#include "core/losses/distance_losses.h"
#include "core/losses/loss_facts.h"
#include "core/model/model_state.h"
#include "core/model/provenance.h"
#include "data/augmented.h"
#include "data/column_learning.h"
#include "data/copies.h"
#include "data/horizons.h"
#include "data/mask_encoding.h"
#include "data/mask_samples.h"
#include "data/next_tokens.h"
#include "data/picture_reading.h"
#include "data/picture_table.h"
#include "data/raw_numbers.h"
#include "data/saved_encoding.h"
#include "data/shared_reading.h"
#include "data/source_opening.h"
#include "data/target_scaling.h"
#include "data/text_file.h"
#include "data/text_padding.h"

namespace lamina::detail {
namespace {

RowFacts facts_of(const Samples& samples, const Ints& items, const SplitRule& rule) {
  using Order = RowFacts::Order;
  const Source& source = samples.encoding.source;
  const bool is_table = !source.csv.empty();
  RowFacts facts = {.count = std::ssize(items), .noun = is_table ? "rows" : "files"};
  facts.fingerprints = samples.fingerprints(items);
  if (source.window) facts.order = Order::series;
  if (source.window || !rule.splits() || (is_table && rule.fold && rule.has_first_defaults)) return facts;
  if (!rule.fold && rule.way == "auto" && samples.is_in_time_order()) facts.order = Order::by_date;
  const std::vector<Ints> members = samples.items_by_class();
  facts.classes.resize(items.size());
  for (size_t label = 0; label < members.size(); ++label) {
    for (const int64_t item : members[label])
      facts.classes[std::ranges::lower_bound(items, item) - items.begin()] = static_cast<int32_t>(label);
  }
  return facts;
}

/// Whether the loss needs these numbers to be numbered anew, from 0.
bool are_class_names(const std::set<double>& values, const Loss& loss, Dim units) {
  if (values.size() < 2 || !units.known()) return false;
  const bool are_whole = std::ranges::all_of(values, [](double value) { return value == std::trunc(value); });
  if (loss.traits().class_axis) {
    const bool are_places = std::ranges::all_of(values, [&](double value) {
      return (value >= 0 && value < static_cast<double>(units.code())) || value == loss.traits().ignore_class;
    });
    return !(are_whole && are_places) && !loss.traits().ignore_class && std::ssize(values) <= units;
  }
  if (class_axis_of(loss)) return std::ssize(values) == units || are_whole;
  // Two numbers from 0 to 1 are probabilities.
  return (is_hinge(loss) || is_binary_crossentropy(loss)) && values.size() == 2 &&
         (*values.begin() < 0 || *values.rbegin() > 1);
}

Encoding at_size_of(const Source& source, Encoding encoding) {
  if (encoding.has_pictures && !source.size.empty()) encoding.source.size = source.size;
  if (encoding.source.window && source.window && source.window->length) encoding.source.window = source.window;
  return encoding;
}

std::string listed(const Categories& names) {
  constexpr size_t most_listed = 10;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), most_listed); ++i) shown.push_back(io::excerpt(names[i]));
  return to_text(shown) + (names.size() > most_listed ? ", …" : "");
}

}  // namespace

TrainingSamples::TrainingSamples(const Source& source, SplitRule rule, const std::optional<Encoding>& saved,
                                 bool pictures_as_shown)
    : source_(source), rule_(std::move(rule)), saved_(saved) {
  check_source(source);
  // The split would check it too, but only after the source is read.
  rule_.check();
  rule_.way = source.csv.empty() ? "random" : source.split;
  if (source_.size.empty() && gives_pictures(source) && saved && saved->has_pictures) source_.size = saved->source.size;
  if (source.color == Source().color && gives_pictures(source) && saved && saved->resizing)
    source_.color = saved->source.color;
  require(!gives_pictures(source) || !source_.size.empty(),
          "'{}' needs a 'size', such as [64, 64], or a pretrained base that takes pictures.",
          source.csv.empty() ? "images" : "image");
  Encoding fresh = {
      .version = FirstDefaults::apply() ? 1 : 2, .source = source_, .has_pictures = gives_pictures(source)};
  // Augmentation belongs to a run, and not to the model.
  fresh.source.augment.clear();
  fresh.pictures_as_shown = fresh.has_pictures && pictures_as_shown && fresh.version > 1;
  if (!saved) {
    open(fresh, Purpose::learning);
    return;
  }
  std::optional<Encoding> learned;
  Advice kept_notes;
  try {
    if (!FirstDefaults::apply()) open(with_saved_class_columns(fresh, *saved), Purpose::learning);
    if (samples_ != nullptr) learned = encoding();
    if (learned && source.csv.empty() && source.masks.empty())
      kept_notes = notes_on_empty_classes(path_of(source), *learned, samples_->items_by_class());
    if (learned) std::ranges::copy_if(samples_->notes, std::back_inserter(kept_notes), is_rounding_note);
  } catch (const InputError&) {
    // A file may leave open what the saved encoding settles. Any other fault shows again below.
    if (saved->targets.empty() || source.masks.empty() == has_masks(*saved)) throw;
  }
  Advice notes;
  Encoding continued = located({path_of(source)}, [&] { return continuing(*saved, learned, fresh.source, notes); });
  continued.rounds_pixels |= learned && learned->rounds_pixels && continued.version > 1;
  open(continued, Purpose::scoring);
  samples_->notes.insert(samples_->notes.end(), kept_notes.begin(), kept_notes.end());
  for (const std::string& note : notes) samples_->notes.push_back(format_text("{}: {}", path_of(source), note));
}

void TrainingSamples::open(const Encoding& encoding, Purpose purpose) {
  const std::string& path = path_of(source_);
  samples_ = open_source(path, encoding, purpose);
  located({path}, [&] {
    try {
      const Ints items = samples_->items();
      const RowFacts facts = facts_of(*samples_, items, rule_);
      Advice notes;
      const std::vector<Part> parts = source_.text_file.empty()
                                          ? split_samples(*samples_, items, facts, rule_, notes)
                                          : split_text_file(*samples_, facts.fingerprints, rule_, notes);
      for (const std::string& note : notes) samples_->notes.push_back(format_text("{}: {}", path, note));
      Ints train, validation;
      Fingerprints trained;
      for (size_t i = 0; i < items.size(); ++i) {
        if (parts[i] == Part::validation) validation.push_back(items[i]);
        if (parts[i] != Part::train) continue;
        train.push_back(items[i]);
        trained.push_back(facts.fingerprints[i]);
      }
      if (purpose == Purpose::learning) samples_->learn(train);
      fingerprints_ = std::make_shared<const Fingerprints>(std::move(trained));
      train_ = samples_->examples(train, {});
      if (rule_.splits()) validation_ = samples_->examples(validation, {});
    } catch (const std::bad_alloc&) {
      refuse("there is not enough memory to encode it.");
    }
  });
}

TrainingSamples TrainingSamples::for_model(const Model& model, const Source& source, SplitRule rule) {
  require_one_encoding(model);
  if (rule.splits()) rule.trained = *provenance_of(model).trained_rows();
  return {source, std::move(rule), encoding_of(model), sees_pictures_as_shown(model)};
}

PreparedData TrainingSamples::prepare(const Model& model, Advice& advice) const {
  compile_options_of(model);
  // Only a built model shows whether its outputs are those of a saved model in it.
  if (const std::optional<Encoding> inherited = encoding_of(model);
      inherited && !model.built() && !learns_next_tokens(model, encoding())) {
    build_for(model, at_size_of(source_, *inherited));
    inherit_provenance(model, model);
  }
  require_one_encoding(model);
  const bool has_same_rows = !rule_.splits() || rule_.trained == *provenance_of(model).trained_rows();
  const bool reads_alike = !encoding().has_pictures || encoding().pictures_as_shown == sees_pictures_as_shown(model);
  if (has_same_rows && reads_alike && write_value(saved_) == write_value(encoding_of(model)))
    return settled_for(model, advice);
  return for_model(model, source_, rule_).settled_for(model, advice);
}

PreparedData TrainingSamples::resume(const Model& model, const Config& attachments, Advice& advice) const {
  compile_options_of(model);
  adapt_texts(model);
  PreparedData data = datasets_for(model, advice);
  set_attachments(model,
                  with_source(attachments.is_null() ? with_encoding({}, encoding()) : attachments, encoding().source));
  return data;
}

void TrainingSamples::adapt_texts(const Model& model) const {
  for (size_t i = 0; i < train_.texts.size(); ++i) {
    const std::optional<Layer> layer = text_layer_of(model, i);
    if (layer && as_text_reader(*layer)->lacks_vocabulary()) as_text_reader(*layer)->adapt(train_.texts[i]);
  }
  build_for(model, encoding());
  require_raw_numbers_where_needed(model, encoding());
}

Names TrainingSamples::numbered_classes(const Model& model) const {
  Names columns;
  const OutputLosses losses = losses_of(model);
  if (losses.size() != encoding().targets.size() || (saved_ && !saved_->targets.empty())) return columns;
  for (size_t i = 0; i < losses.size(); ++i) {
    const std::optional<Loss>& loss = losses[i];
    if (encoding().targets[i].is_category() || !loss || is_distance(*loss)) continue;
    std::set<double> values;
    for (const Examples* part : {&train_, validation_ ? &*validation_ : &train_}) {
      for (const double value : part->targets[i].to_vector<double>()) values.insert(value);
    }
    if (are_class_names(values, *loss, class_units_of(model.outputs()[i].shape(), encoding())))
      columns.push_back(encoding().targets[i].name);
  }
  return columns;
}

void TrainingSamples::require_units_for_classes(const Model& model) const {
  const OutputLosses losses = losses_of(model);
  for (size_t i = 0; i < losses.size() && losses.size() == encoding().targets.size(); ++i) {
    const ColumnEncoding& column = encoding().targets[i];
    const std::optional<Loss>& loss = losses[i];
    const Dim units = class_units_of(model.outputs()[i].shape(), encoding());
    const int64_t count = std::ssize(column.categories);
    if (!column.is_category() || !loss || has_units_for(count, units, *loss)) continue;
    // A class too many is most often a slip in one cell.
    std::string rarest;
    const std::vector<Ints> members = samples_->items_by_class();
    const Ints& fewest = *std::ranges::min_element(members, {}, &Ints::size);
    if (count > std::max<int64_t>(units, 2) && losses.size() == 1 && !fewest.empty())
      rarest = format_text(" The rarest is first at {}.", samples_->where(fewest[0]));
    refuse("the target {} has {} classes ({}), but the model's output '{}' has {} {}.{}", io::excerpt(column.name),
           count, listed(column.categories), model.output_names().at(i), units, units == 1 ? "unit" : "units", rarest);
  }
}

PreparedData TrainingSamples::settled_for(const Model& model, Advice& advice) const {
  if (learns_next_tokens(model, encoding())) return next_tokens_for(model, advice);
  adapt_texts(model);
  if (const Names columns = numbered_classes(model); !columns.empty()) {
    Source source = source_;
    source.categorical.insert(source.categorical.end(), columns.begin(), columns.end());
    return TrainingSamples(source, rule_, saved_, encoding().pictures_as_shown).settled_for(model, advice);
  }
  if (train_.masks != nullptr) {
    const bool is_new = !saved_ || saved_->targets.empty();
    if (const Config classes = mask_values_as_classes(encoding(), model.outputs().at(0).shape().back());
        is_new && !classes.is_null()) {
      Source source = source_;
      source.mask_classes = classes;
      return TrainingSamples(source, rule_, saved_, encoding().pictures_as_shown).settled_for(model, advice);
    }
    require_output_for_masks(model, encoding());
  }
  require_units_for_classes(model);
  for (const std::string& note : samples_->notes)
    require(!is_rounding_note(note) || RunStart::is_resumed_run(), "{}", note);
  for (size_t i = 0; i < train_.texts.size(); ++i) fix_text_length(model, i, train_.texts[i], advice);
  if (source_.standardize) standardize_targets(model, encoding(), train_.targets, advice);
  PreparedData data = datasets_for(model, advice);
  Encoding settled = encoding();
  copy_target_scales(model, settled);
  set_encoding(model, settled);
  return data;
}

PreparedData TrainingSamples::next_tokens_for(const Model& model, Advice& advice) const {
  advice.insert(advice.end(), samples_->notes.begin(), samples_->notes.end());
  const NextTokens tokens(model, encoding());
  tokens.settle();
  DatasetState train = tokens.rows(train_, path_of(source_), advice).state();
  train.items = fingerprints_;
  PreparedData data = {Dataset(std::move(train))};
  if (validation_) data.validation = tokens.rows(*validation_, path_of(source_), advice);
  return data;
}

PreparedData TrainingSamples::datasets_for(const Model& model, Advice& advice) const {
  advice.insert(advice.end(), samples_->notes.begin(), samples_->notes.end());
  require_same_data(
      io::checksum({reinterpret_cast<const char*>(fingerprints_->data()), fingerprints_->size() * sizeof(uint32_t)}),
      path_of(source_));
  DatasetState train = dataset_for(model, encoding(), train_, path_of(source_), Purpose::scoring).state();
  train.items = fingerprints_;
  PreparedData data = {augmented(Dataset(std::move(train)), source_.augment, model)};
  if (validation_) data.validation = dataset_for(model, encoding(), *validation_, path_of(source_), Purpose::scoring);
  if (data.validation && !source_.csv.empty() && !source_.window) {
    std::vector<std::vector<std::string>> class_names;
    for (const ColumnEncoding& target : encoding().targets) {
      std::vector<std::string>& names = class_names.emplace_back();
      for (const std::string& name : target.categories) names.push_back(io::excerpt(name));
    }
    note_absent_classes({data.train, *data.validation}, losses_of(model), advice, class_names);
  }
  return data;
}

}  // namespace lamina::detail
