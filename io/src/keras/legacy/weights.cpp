#include "keras/weights/weights.h"

#include <algorithm>

#include "keras/legacy/legacy.h"

namespace lamina::io {
namespace {

/// Keras splits a list that HDF5's 64 KB cannot hold into `name0`, `name1`, …
std::vector<std::string> name_list(const Hdf5Reader& file, const std::string& group, const std::string& name) {
  if (file.has_attribute(group, name)) return file.text_list_attribute(group, name);
  require(file.has_attribute(group, name + "0"), "the group /{} has no '{}'.", group, name);
  std::vector<std::string> names;
  for (int index = 0; file.has_attribute(group, name + to_text(index)); ++index) {
    const std::vector<std::string> part = file.text_list_attribute(group, name + to_text(index));
    names.insert(names.end(), part.begin(), part.end());
  }
  return names;
}

LegacyLayer read_layer(const VariableReader& file, const std::string& parent, const std::string& name) {
  const std::string group = parent.empty() ? name : format_text("{}/{}", parent, name);
  require(file.kind_of(group) == Hdf5Reader::Kind::group, "the file lists the layer '{}', but has no group for it.",
          name);
  LegacyLayer layer = {name, name_list(file, group, "weight_names")};
  for (const std::string& weight : layer.weight_names)
    layer.values.push_back(file.read_variable(format_text("{}/{}", group, weight)));
  return layer;
}

std::vector<LegacyLayer> read_layers(const VariableReader& file, const std::string& group) {
  std::vector<LegacyLayer> layers;
  for (const std::string& name : name_list(file, group, "layer_names")) layers.push_back(read_layer(file, group, name));
  constexpr const char* own = "top_level_model_weights";
  const std::string own_group = format_text("{}/{}", group, own);
  require(file.kind_of(own_group) != Hdf5Reader::Kind::group || !file.has_attribute(own_group, "weight_names") ||
              read_layer(file, group, own).values.empty(),
          "the model has weights outside its layers, which only its Python code could use.");
  return layers;
}

/// `may_defer` is false where the values have to be converted.
LegacyLayer read_optimizer(const VariableReader& file, bool may_defer) {
  const std::string group = "optimizer_weights";
  if (file.kind_of(group) != Hdf5Reader::Kind::group || !file.has_attribute(group, "weight_names")) return {};
  LegacyLayer optimizer = {"optimizer", name_list(file, group, "weight_names")};
  for (const std::string& name : optimizer.weight_names) {
    const std::string dataset = format_text("{}/{}", group, name);
    optimizer.values.push_back(may_defer ? file.read_training_state(dataset) : file.read_variable(dataset));
  }
  return optimizer;
}

/// The count of steps comes first, where there is one. Keras 2.11 and later name it "iteration", and earlier releases
/// "iter" or "iterations". Nadam's product of momenta follows it.
Keras2Optimizer keras2_optimizer_of(const LegacyLayer& saved) {
  Keras2Optimizer optimizer;
  for (size_t i = 0; i < saved.values.size(); ++i) {
    const std::string &path = saved.weight_names[i], name = path.substr(path.rfind('/') + 1);
    if (i == 0 && saved.values[i].rank() == 0) {
      optimizer.iterations = saved.values[i];
      optimizer.has_keras3_order = name.starts_with("iteration") && !name.starts_with("iterations");
    } else if (name.starts_with("momentum_cache") || name.starts_with("m_schedule")) {
      optimizer.momentum_product = saved.values[i];
    } else {
      optimizer.slots.push_back(saved.values[i]);
    }
  }
  return optimizer;
}

}  // namespace

bool has_legacy_layout(const Hdf5Reader& file) {
  return file.has_attribute("", "model_config") || file.has_attribute("", "layer_names") ||
         file.has_attribute("", "layer_names0") || file.kind_of("model_weights") == Hdf5Reader::Kind::group;
}

void read_legacy_variables(const VariableReader& file, const KerasRelease& release, ModelFile& model) {
  model.is_from_keras2 = release.is_keras2();
  model.is_from_theano = release.backend == "theano";
  std::vector<LegacyLayer> layers =
      read_layers(file, file.kind_of("model_weights") == Hdf5Reader::Kind::group ? "model_weights" : "");
  const bool converts = has_foreign_kernels(layers, release);
  const LegacyLayer optimizer = read_optimizer(file, !converts);
  if (release.is_keras2()) {
    Keras2Optimizer state = keras2_optimizer_of(optimizer);
    if (converts) convert_kernels(layers, state.slots, release);
    if (!optimizer.values.empty()) model.keras2_optimizer = std::move(state);
  } else if (!optimizer.values.empty() && !optimizer.weight_names[0].starts_with("loss_scale")) {
    model.weights["optimizer"] = {optimizer.name, optimizer.values};
  }
  model.legacy_layers = std::move(layers);
}

std::optional<Keras2Optimizer> take_keras2_optimizer(Weights& weights) {
  // A LossScaleOptimizer leaves the variables to the optimizer inside it.
  Tensors values;
  const auto is_own = [](const auto& entry) {
    return entry.first == "optimizer" || entry.first.starts_with("optimizer/");
  };
  for (const auto& entry : weights) {
    if (is_own(entry) && entry.second.values.size() > values.size()) values = entry.second.values;
  }
  std::erase_if(weights, is_own);
  if (values.empty()) return {};
  return Keras2Optimizer{
      .iterations = values[0], .slots = {values.begin() + 1, values.end()}, .has_keras3_order = true};
}

}  // namespace lamina::io
