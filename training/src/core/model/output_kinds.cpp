#include "core/model/output_kinds.h"

#include <algorithm>

#include "core/model/flat_trace.h"
#include "core/model/model_state.h"
#include "core/model/value_ranges.h"

namespace lamina::detail {
namespace {

using OutputForm = OutputKind::Form;

OutputForm form_of(const ValueRange& range) {
  if (range.softmax_units) return *range.softmax_units == 1 ? OutputForm::softmax_of_one_unit : OutputForm::softmax;
  if (range.is_probability()) return OutputForm::probabilities;
  if (range.is_score) return range.low < 0 ? OutputForm::scores : OutputForm::rectified;
  return range.low < 0 ? OutputForm::unknown : OutputForm::positive;
}

}  // namespace

OutputKind OutputKinds::of(size_t output) const {
  const std::lock_guard lock(mutex_);
  if (!std::ranges::equal(outputs_, network_.outputs(), {}, &Tensor::identity, &Tensor::identity)) {
    const Graph graph = flat_trace(specs_of(network_.inputs()), [&](const Tensors& inputs) -> Tensors {
      return network_(inputs, {.training = false}, {});
    });
    kinds_.clear();
    for (const ValueRange& range : output_ranges(graph)) kinds_.push_back({form_of(range)});
    outputs_ = network_.outputs();
  }
  return kinds_.at(output);
}

OutputKind kind_of(const Model& model, size_t output) { return model.model_state().output_kinds->of(output); }

double threshold_of(const Model& model, size_t output) {
  const std::optional<Loss> loss =
      model.compiled() ? steps_of(model).objective.outputs().at(output).loss : std::nullopt;
  return gives_logits(kind_of(model, output), loss) ? 0 : 0.5;
}

}  // namespace lamina::detail
