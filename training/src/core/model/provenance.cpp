#include "core/model/provenance.h"

#include <lamina/graph/internal/base.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/network.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "core/model/model_state.h"
#include "core/model/run_outcome.h"
#include "core/model/weight_flow.h"

namespace lamina::detail {
namespace {

constexpr auto trained_rows_key = "trained_rows";

/// Every run sorts its rows' fingerprints before step 1, and std::sort would delay that step.
void radix_sort(Fingerprints& rows) {
  Fingerprints sorted(rows.size());
  for (int shift = 0; shift < 32; shift += 8) {
    std::array<size_t, 257> starts{};
    for (const uint32_t row : rows) ++starts[(row >> shift & 255) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const uint32_t row : rows) sorted[starts[row >> shift & 255]++] = row;
    rows.swap(sorted);
  }
}

/// The encodings under which the model's first weights were trained. Before it is built, all its layers count.
std::vector<const Provenance*> input_origins(const Model& model) {
  std::vector<Layer> first;
  if (model.built()) first = WeightFlow(model).first;
  for (const LayerVariables& each : model.built() ? std::vector<LayerVariables>() : variables_by_path(model))
    first.push_back(each.layer);
  std::vector<const Provenance*> origins;
  for (const Layer& layer : first) {
    const Heritage& heritage = heritage_of(layer);
    if (heritage.was_first && std::ranges::count(origins, heritage.provenance.get()) == 0)
      origins.push_back(heritage.provenance.get());
  }
  return origins;
}

void forget_targets(Encoding& encoding) {
  encoding.targets.clear();
  encoding.predicts_tokens = false;
  encoding.source.prompt.clear();
  encoding.source.length.reset();
}

bool has_outputs_of(const Model& model, const Provenance& origin) {
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    const std::optional<Layer> last = last_layer_of(model, i);
    if (!last || heritage_of(*last).provenance.get() != &origin || heritage_of(*last).output != i) return false;
  }
  const Encoding encoding = origin.encoding().value_or(Encoding());
  const size_t outputs = model.outputs().size(), targets = encoding.predicts_tokens ? 1 : encoding.targets.size();
  return outputs == targets || (outputs == 1 && model.outputs()[0].shape().back() == static_cast<int64_t>(targets));
}

}  // namespace

Provenance::Provenance(Config attachments, std::shared_ptr<const Fingerprints> trained_rows)
    : attachments_(std::move(attachments)), trained_rows_(std::move(trained_rows)) {}

Provenance::Provenance(const io::ModelFile& file) : attachments_(file.attachments) {
  if (const Config* stored = file.extra_state.find(outcome_key)) outcome = *stored;
  Fingerprints rows;
  if (const auto found = file.extra_arrays.find(trained_rows_key); found != file.extra_arrays.end()) {
    require(found->second.dtype() == DType::int32, "its '{}' are not int32.", trained_rows_key);
    const std::span<const int32_t> values = found->second.values<int32_t>();
    rows.assign(values.begin(), values.end());
    require(std::ranges::is_sorted(rows), "its '{}' are not sorted.", trained_rows_key);
  }
  trained_rows_ = std::make_shared<const Fingerprints>(std::move(rows));
}

void Provenance::add_to(io::ModelFile& file) const {
  file.attachments = attachments_;
  if (trained_rows_->empty()) return;
  file.extra_arrays[trained_rows_key] =
      tensor(std::vector<int32_t>(trained_rows_->begin(), trained_rows_->end()), {trained_rows_->size()});
}

const std::optional<Encoding>& Provenance::encoding() const {
  const std::lock_guard lock(mutex_);
  if (!encoding_ && !attachments_.is_null()) encoding_ = encoding_in(attachments_);
  return encoding_;
}

const Provenance& provenance_of(const Model& model) {
  static const Provenance none({}, std::make_shared<const Fingerprints>());
  const std::shared_ptr<const Provenance>& own = model.model_state().provenance;
  return own != nullptr ? *own : none;
}

void set_provenance(const Model& model, std::shared_ptr<const Provenance> provenance) {
  ModelState& state = model.model_state();
  state.provenance = std::move(provenance);
  state.has_inherited = false;
  for (const LayerVariables& each : variables_by_path(model)) {
    Heritage& heritage = heritage_of(each.layer);
    heritage.provenance = state.provenance;
    heritage.was_first = false;
    heritage.output.reset();
  }
  if (!model.built() || state.provenance->attachments().is_null()) return;
  for (const Layer& layer : WeightFlow(model).first) heritage_of(layer).was_first = true;
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    if (const std::optional<Layer> last = last_layer_of(model, i)) heritage_of(*last).output = i;
  }
}

void set_attachments(const Model& model, Config attachments) {
  set_provenance(model, std::make_shared<Provenance>(std::move(attachments), provenance_of(model).trained_rows()));
}

void set_outcome(const Model& model, const Config& outcome) {
  const Provenance& old = provenance_of(model);
  if (outcome.is_null() && old.outcome.is_null()) return;
  const auto next = std::make_shared<Provenance>(old.attachments(), old.trained_rows());
  next->outcome = outcome;
  set_provenance(model, next);
}

std::shared_ptr<const Fingerprints> joined(const Fingerprints& one, const Fingerprints& other) {
  Fingerprints all;
  std::ranges::set_union(one, other, std::back_inserter(all));
  return std::make_shared<const Fingerprints>(std::move(all));
}

void add_trained_rows(const Model& model, Fingerprints rows) {
  radix_sort(rows);
  const Provenance& old = provenance_of(model);
  if (std::ranges::includes(*old.trained_rows(), rows)) return;
  set_provenance(model, std::make_shared<Provenance>(old.attachments(), joined(*old.trained_rows(), rows)));
}

std::optional<Encoding> encoding_of(const Model& model) { return provenance_of(model).encoding(); }

void set_encoding(const Model& model, const Encoding& encoding) {
  set_attachments(model, with_encoding(provenance_of(model).attachments(), encoding));
}

void copy_input_encoding(const Model& from, const Model& to) {
  std::optional<Encoding> encoding = encoding_of(from);
  if (!encoding) return;
  forget_targets(*encoding);
  set_encoding(to, *encoding);
}

void inherit_provenance(const Model& model, const Layer& layers) {
  ModelState& state = model.model_state();
  const auto origins_in = [](const Layer& root) {
    std::set<const Provenance*> origins;
    for (const LayerVariables& each : variables_by_path(root)) {
      if (!each.saved.empty() && heritage_of(each.layer).provenance != nullptr)
        origins.insert(heritage_of(each.layer).provenance.get());
    }
    return origins;
  };
  if (FirstDefaults::apply() || (!state.has_inherited && (state.provenance != nullptr || origins_in(layers).empty())))
    return;
  std::shared_ptr<const Fingerprints> rows = std::make_shared<const Fingerprints>();
  for (const Provenance* origin : origins_in(model)) rows = joined(*rows, *origin->trained_rows());
  Config attachments;
  const std::vector<const Provenance*> origins = input_origins(model);
  if (std::optional<Encoding> encoding = origins.empty() ? std::nullopt : origins[0]->encoding()) {
    if (!model.built() || !has_outputs_of(model, *origins[0])) forget_targets(*encoding);
    if (!model.built() || fit_to_inputs(*encoding, model)) attachments = with_encoding({}, *encoding);
  }
  state.provenance = std::make_shared<Provenance>(std::move(attachments), rows);
  state.has_inherited = true;
}

void require_one_encoding(const Model& model) {
  if (!model.model_state().has_inherited) return;
  const auto features_of = [](const Provenance* origin) {
    return write_value(origin->encoding().value_or(Encoding()).features);
  };
  const std::vector<const Provenance*> origins = input_origins(model);
  for (const Provenance* origin : origins) {
    require(features_of(origin) == features_of(origins[0]),
            "the saved models in this one were trained on different encodings of a table, so no one input suits them "
            "all. Train them from the same file, with the same split.");
  }
}

}  // namespace lamina::detail

std::vector<std::string> lamina::class_names(const Model& model) {
  const std::optional<detail::Encoding>& encoding = detail::provenance_of(model).encoding();
  return encoding ? encoding->class_names() : Names();
}
