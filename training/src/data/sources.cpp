#include <lamina/graph/detail/trace.h>
#include <lamina/layers/detail/adaptation.h>

#include <algorithm>

#include "data/training_samples.h"
#include "model/model_state.h"
#include "run/run_folder.h"

namespace lamina {
namespace {

using detail::Purpose;
using Prepared = detail::ModelState::Prepared;

/// Layers adapt to batches of about this many values, whether the data is in memory or not, and so to the same bits.
constexpr int64_t adapted_values = 1 << 18;

template <class Action>
auto with_warnings(Action action) {
  detail::Advice advice;
  auto result = action(advice);
  for (const std::string& message : advice) warn(message);
  return result;
}

void require_input(const Model& model) {
  require(model.built(), "the model '{}' has no input yet. Start it with an Input, or call it once.", model.name());
}

int64_t adapted_rows(const Model& model, const Dataset& data) {
  const Dim fixed = model.inputs().at(0).shape()[0];
  if (fixed.known()) return fixed;
  int64_t values = 1;
  for (const Tensor& input : data.read(Ints{0}).x) values += input.shape().elements();
  return std::max<int64_t>(1, adapted_values / values);
}

std::vector<std::string> classes_in(const std::optional<detail::Encoding>& encoding) {
  if (!encoding) return {};
  const auto found = std::ranges::find_if(encoding->targets, &detail::ColumnEncoding::is_category);
  return found != encoding->targets.end() ? found->categories.names() : Names();
}

}  // namespace

TrainingSource::TrainingSource(const Source& source, const SplitOptions& options)
    : first_attachments_(detail::RunFolder::first_attachments_in(options.resumes, true)) {
  const detail::FirstDefaults first(first_attachments_.has_value());
  samples_ = std::make_shared<const detail::TrainingSamples>(
      source, detail::SplitRule{.fraction = options.validation_split, .seed = options.seed},
      detail::encoding_in(first_attachments_.value_or(Config())));
}

Shape TrainingSource::shape() const { return samples_->encoding().shape(); }
std::vector<std::string> TrainingSource::classes() const { return classes_in(samples_->encoding()); }

PreparedData TrainingSource::prepare(const Model& model) const {
  const detail::FirstDefaults first(first_attachments_.has_value());
  PreparedData data = with_warnings([&](detail::Advice& advice) {
    return first_attachments_ ? samples_->resume(model, *first_attachments_, advice) : samples_->prepare(model, advice);
  });
  adapt_layers(model, data.train);
  model.model_state().prepared = Prepared::current;
  return data;
}

Dataset load_examples(const Model& model, const Source& source) {
  if (model.model_state().prepared == Prepared::outdated) model.model_state().prepared = Prepared::current;
  return with_warnings([&](detail::Advice& advice) { return load_source(model, source, Purpose::scoring, advice); });
}

Dataset load_inputs(const Model& model, const Source& source) {
  return with_warnings([&](detail::Advice& advice) { return load_source(model, source, Purpose::predicting, advice); });
}

Tensors encode_inputs(const Model& model, std::string_view content, std::vector<std::string>* warnings) {
  require_input(model);
  const detail::EagerScope outside_traces;
  const auto encode = [&](detail::Advice& advice) { return detail::encode_content(model, content, advice); };
  return warnings != nullptr ? encode(*warnings) : with_warnings(encode);
}

void adapt_layers(const Model& model, const Dataset& data) {
  require_input(model);
  const detail::EagerScope outside_traces;
  for (const detail::AdaptableCall& call : detail::adaptable_calls(model)) {
    detail::Adaptable& layer = *detail::as_adaptable(call.layer);
    if (!layer.lacks_statistics()) continue;
    const int64_t size = adapted_rows(model, data);
    layer.start_adapting();
    for (int64_t first = 0; first < data.rows(); first += size) {
      Ints rows = detail::numbers_below(std::min(size, data.rows() - first));
      for (int64_t& row : rows) row += first;
      layer.see(call.input(data.read(rows).x));
    }
    layer.finish_adapting();
    model.reset_state();
  }
}

std::vector<std::string> class_names(const Model& model) { return classes_in(detail::encoding_of(model)); }

}  // namespace lamina
