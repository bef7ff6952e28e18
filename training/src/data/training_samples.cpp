#include "data/training_samples.h"

#include <lamina/io/detail/text.h>
#include <lamina/layers/detail/adaptation.h>

#include "model/model_state.h"

namespace lamina::detail {

TrainingSamples::TrainingSamples(const Source& source, const SplitOptions& options, const Fold* fold)
    : TrainingSamples(source, options, fold != nullptr ? std::optional(*fold) : std::nullopt, std::nullopt) {}

TrainingSamples::TrainingSamples(const Source& source, const SplitOptions& options, std::optional<Fold> fold,
                                 const std::optional<Encoding>& saved)
    : source_(source), options_(options), fold_(fold) {
  check_source(source);
  const double fraction = options.validation_split;
  require(source.images.empty() || !source.size.empty(), "'images' needs a 'size', such as [64, 64].");
  require(fraction >= 0 && fraction < 1, "'validation_split' must be at least 0 and less than 1, got {}.", fraction);
  Encoding encoding = saved.value_or(Encoding{.has_pictures = !source.images.empty()});
  const std::string time = encoding.source.time;
  encoding.source = source;
  if (source.time.empty()) encoding.source.time = time;
  samples_ = open_source(path_of(source), encoding, saved ? Purpose::scoring : Purpose::learning);
  located({path_of(source)}, [&] {
    try {
      const ItemSplit split =
          fold ? samples_->split(*fold)
               : (fraction > 0 ? samples_->split(fraction, options.seed) : ItemSplit{samples_->items(), {}});
      if (!saved) samples_->learn(split.train);
      train_ = samples_->examples(split.train, {});
      if (!split.validation.empty()) validation_ = samples_->examples(split.validation, {});
    } catch (const std::bad_alloc&) {
      refuse("there is not enough memory to encode it.");
    }
  });
}

PreparedData TrainingSamples::prepare(const Model& model, Advice& advice) const {
  if (std::optional<Encoding> saved = encoding_of(model)) {
    if (serves_for(*saved, encoding())) {
      // The weights belong to the old statistics and categories.
      saved->texts = encoding().texts;
      for (size_t i = 0; i < saved->targets.size(); ++i) saved->targets[i].name = encoding().targets[i].name;
      return TrainingSamples(source_, options_, fold_, saved).datasets_for(model, advice);
    }
    advice.push_back(format_text(
        "{}: the model was trained on other columns, classes or sizes, so it gets a new encoding.", path_of(source_)));
  }
  return datasets_for(model, advice);
}

PreparedData TrainingSamples::datasets_for(const Model& model, Advice& advice) const {
  compile_options_of(model);
  advice.insert(advice.end(), samples_->notes.begin(), samples_->notes.end());
  for (size_t i = 0; i < train_.texts.size(); ++i) {
    const std::optional<Layer> layer = text_layer_of(model, i);
    if (layer && as_text_reader(*layer)->lacks_vocabulary()) as_text_reader(*layer)->adapt(train_.texts[i]);
  }
  PreparedData data = {dataset_for(model, encoding(), train_, path_of(source_), Purpose::scoring)};
  if (validation_) data.validation = dataset_for(model, encoding(), *validation_, path_of(source_), Purpose::scoring);
  if (data.validation && !fold_ && !source_.csv.empty() && !source_.window) {
    AbsenceWording wording = {.remedy = "Write `split: random` beside `csv`."};
    if (source_.split != "last") wording = {"drew its rows at random", "Name the target in `categorical`."};
    for (const ColumnEncoding& target : encoding().targets) {
      std::vector<std::string>& names = wording.class_names.emplace_back();
      for (const std::string& name : target.categories) names.push_back(io::excerpt(name));
    }
    note_absent_classes({data.train, *data.validation}, losses_of(model), advice, wording);
  }
  set_encoding(model, encoding());
  return data;
}

}  // namespace lamina::detail
