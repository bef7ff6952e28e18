#include "data/picture_reading.h"

#include <lamina/graph/internal/base.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/encoding/encoding.h"
#include "core/model/provenance.h"

namespace lamina::detail {
namespace {

constexpr auto as_shown_key = "pictures_as_shown";

bool may_take_pictures(const Model& model) {
  return std::ranges::any_of(model.inputs(), [](const Tensor& input) { return input.rank() == 4; });
}

}  // namespace

bool sees_pictures_as_shown(const Model& model) {
  const std::optional<Encoding> encoding = encoding_of(model);
  if (encoding && encoding->has_pictures) return encoding->pictures_as_shown;
  return !FirstDefaults::apply() && std::ranges::none_of(variables_by_path(model), [](const LayerVariables& each) {
    return heritage_of(each.layer).expects_keras_pictures;
  });
}

void write_picture_reading(const Model& model, io::ModelFile& file) {
  if (may_take_pictures(model) && sees_pictures_as_shown(model)) file.extra_state.set(as_shown_key, true);
}

void add_picture_reading(Restoration& restoration, const Model& model, const io::ModelFile& file) {
  if (!may_take_pictures(model) || file.extra_state.find(as_shown_key) != nullptr) return;
  restoration.add_last([layers = variables_by_path(model)] {
    for (const LayerVariables& each : layers) heritage_of(each.layer).expects_keras_pictures = true;
  });
}

}  // namespace lamina::detail
