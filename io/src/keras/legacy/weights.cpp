#include "keras/weights.h"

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

LegacyLayer read_layer(const Hdf5Reader& file, const std::string& parent, const std::string& name) {
  const std::string group = parent.empty() ? name : format_text("{}/{}", parent, name);
  require(file.kind_of(group) == Hdf5Reader::Kind::group, "the file lists the layer '{}', but has no group for it.",
          name);
  LegacyLayer layer = {name, name_list(file, group, "weight_names")};
  for (const std::string& weight : layer.weight_names)
    layer.values.push_back(read_variable(file, format_text("{}/{}", group, weight)));
  return layer;
}

}  // namespace

bool has_legacy_layout(const Hdf5Reader& file) {
  return file.has_attribute("", "model_config") || file.has_attribute("", "layer_names") ||
         file.has_attribute("", "layer_names0") || file.kind_of("model_weights") == Hdf5Reader::Kind::group;
}

std::vector<LegacyLayer> read_legacy_weights(const Hdf5Reader& file, const std::string& group) {
  std::vector<LegacyLayer> layers;
  for (const std::string& name : name_list(file, group, "layer_names")) layers.push_back(read_layer(file, group, name));
  constexpr const char* own = "top_level_model_weights";
  const std::string own_group = format_text("{}/{}", group, own);
  require(file.kind_of(own_group) != Hdf5Reader::Kind::group || !file.has_attribute(own_group, "weight_names") ||
              read_layer(file, group, own).values.empty(),
          "the model has weights outside its layers, which only its Python code could use.");
  return layers;
}

}  // namespace lamina::io
