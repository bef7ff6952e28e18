#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/model/model_state.h"
#include "data/model_data.h"
#include "data/source_opening.h"

namespace lamina {
namespace {

using detail::Purpose;
using detail::with_warnings;
using Prepared = detail::ModelState::Prepared;

/// Layers adapt to batches of about this many values, whether the data is in memory or not, and so to the same bits.
constexpr int64_t adapted_values = 1 << 18;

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

}  // namespace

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

}  // namespace lamina
