// A TrainingSource keeps the encoding and the split of the run that it resumes.

#include <lamina/training/sources.h>

#include "core/checks/run_start.h"
#include "core/model/model_state.h"
#include "data/training_samples.h"
#include "run/folder/run_folder.h"

namespace lamina {

TrainingSource::TrainingSource(const Source& source, const SplitOptions& options)
    : first_attachments_(detail::RunFolder::first_attachments_in(options.resumes, true)) {
  const detail::FirstDefaults first(first_attachments_.has_value());
  const detail::RunStart start(detail::RunFolder::resumes_from_checkpoint(options.resumes, true));
  samples_ = std::make_shared<const detail::TrainingSamples>(
      source, detail::SplitRule{.fraction = options.validation_split, .seed = options.seed},
      detail::encoding_in(first_attachments_.value_or(Config())));
}

Shape TrainingSource::shape() const { return samples_->encoding().shape(); }
std::vector<std::string> TrainingSource::classes() const { return samples_->encoding().class_names(); }

PreparedData TrainingSource::prepare(const Model& model) const {
  const detail::FirstDefaults first(first_attachments_.has_value());
  PreparedData data = detail::with_warnings([&](detail::Advice& advice) {
    return first_attachments_ ? samples_->resume(model, *first_attachments_, advice) : samples_->prepare(model, advice);
  });
  adapt_layers(model, data.train);
  model.model_state().prepared = detail::ModelState::Prepared::current;
  return data;
}

}  // namespace lamina
