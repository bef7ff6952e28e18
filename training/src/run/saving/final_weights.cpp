#include "run/saving/final_weights.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>

#include "run/saving/adapters.h"
#include "run/saving/layer_weights.h"
#include "run/saving/run_state.h"

namespace lamina::detail {
namespace {

/// Its weights have no values.
Network model_of_run(const io::ModelFile& file) {
  const PlaceholderScope without_values;
  Network model = Network::from_config(file.architecture);
  quantize_as_saved(model, file);
  add_adapters_of(file, model);
  return model;
}

}  // namespace

io::ModelFile with_final_weights(io::ModelFile file, const Network* own_model) {
  if (file.architecture.is_null() || file.extra_state.find("run") == nullptr) return file;
  const std::map<size_t, Tensor> by_place = run_state_of(file).final_weights;
  if (by_place.empty()) return file;

  // The places count the run's adapters too.
  const Network model = own_model != nullptr && has_adapters_of(file, *own_model) ? *own_model : model_of_run(file);
  const Variables weights = model.weights();
  WeightValues by_variable;
  for (const auto& [place, value] : by_place) {
    // The weights of a federated run's clients come after the model's.
    if (place < weights.size()) by_variable[weights[place].identity()] = value;
  }
  replace_adapter_values(file, model, by_variable);
  for (const LayerVariables& layer : variables_by_path(model)) {
    const auto group = file.weights.find(layer.path);
    if (group == file.weights.end() || group->second.values.size() != layer.saved.size()) continue;
    for (size_t i = 0; i < layer.saved.size(); ++i) {
      const auto found = by_variable.find(layer.saved[i].identity());
      if (found != by_variable.end()) group->second.values[i] = found->second;
    }
  }
  return file;
}

}  // namespace lamina::detail
