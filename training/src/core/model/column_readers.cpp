#include "core/model/column_readers.h"

#include <lamina/layers/internal/quantization.h>

#include <algorithm>

#include "core/model/flat_calls.h"
#include "core/model/provenance.h"

namespace lamina {
namespace {

/// What a call's result holds of a table, from the least to the most that rounding can harm.
enum class ColumnForm : uint8_t { none, scaled, raw };

void limit_rounding(const Layer& layer, ColumnForm form) {
  using detail::Quantization;
  for (const detail::LayerVariables& each : detail::variables_by_path(layer)) {
    detail::Quantizable* host = detail::as_quantizable(each.layer);
    if (host == nullptr || host->limit == Quantization::none || each.layer.traits().reads_ids) continue;
    host->limit = form == ColumnForm::raw ? Quantization::none : Quantization::int8_weights;
  }
}

bool has_statistics(const Layer& layer) {
  return std::ranges::count(layer.weights(), Role::statistic, &Variable::role) > 0;
}

}  // namespace

void detail::limit_rounding_of_columns(const Model& model) {
  const std::optional<Encoding>& encoding = provenance_of(model).encoding();
  if (!model.built() || !encoding || encoding->features.empty()) return;
  const auto is_unscaled = [&](const ColumnEncoding& column) {
    return !encoding->source.standardize && !column.is_category();
  };
  const ColumnForm given = std::ranges::any_of(encoding->features, is_unscaled) ? ColumnForm::raw : ColumnForm::scaled;
  const size_t texts = text_input_count(*encoding, model);
  std::vector<ColumnForm> forms;
  for (const CallSummary& call : flat_calls_of(model)) {
    // The inputs come first, and those of texts first among them.
    ColumnForm form = forms.size() >= texts && forms.size() < model.inputs().size() ? given : ColumnForm::none;
    for (const size_t source : call.sources) form = std::max(form, forms[source]);
    if (form != ColumnForm::none && call.layer && !call.layer->weights().empty()) {
      limit_rounding(*call.layer, form);
      form = has_statistics(*call.layer) ? ColumnForm::scaled : ColumnForm::none;
    }
    forms.push_back(form);
  }
}

void Model::quantize(const std::string& mode) const {
  detail::limit_rounding_of_columns(*this);
  Layer::quantize(mode);
}

}  // namespace lamina
