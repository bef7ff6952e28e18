#include "keras/weights/weights.h"

#include <algorithm>
#include <set>

#include "keras/config/config.h"
#include "keras/weights/vocabularies.h"

namespace lamina::io {
namespace {

/// The path up to its last slash, and the rest.
std::pair<std::string, std::string> split_last(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return {"", path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

Tensors values_in_order(const std::string& path, const std::map<std::string, Tensor>& members) {
  if (members.size() == 1 && members.contains(idf_dataset)) return {members.at(idf_dataset)};
  std::vector<std::string> names;
  names.reserve(members.size());
  Tensors values;
  for (const auto& entry : members) names.push_back(entry.first);
  for (size_t index = 0; index < members.size(); ++index) {
    const auto found = members.find(to_text(index));
    if (found == members.end()) refuse("/{} holds {}, but variables are numbered from 0 without gaps.", path, names);
    values.push_back(found->second);
  }
  return values;
}

/// A group's path with '/' alone, and with the attribute names of today's Keras.
std::string usual_path(std::string path) {
  std::replace(path.begin(), path.end(), '\\', '/');  // Keras on Windows joins paths with backslashes
  // Keras 2.12 to 2.14 come upon a model's layers under this attribute first.
  constexpr std::string_view old_layers = "_layer_checkpoint_dependencies/";
  for (size_t at = 0; (at = path.find(old_layers, at)) != std::string::npos;)
    path.replace(at, old_layers.size(), "layers/");
  for (const char* old : {"/_query_dense/", "/_key_dense/", "/_value_dense/", "/_output_dense/"}) {
    const size_t at = path.find(old);
    // GroupQueryAttention has the underscores to this day.
    if (at != std::string::npos && split_last(path.substr(0, at)).second.starts_with("multi_head_attention"))
      path.erase(at + 1, 1);
  }
  return path;
}

/// A class's name and its snake case give the same letters.
std::string letters_of(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (c != '_') letters += to_lower(c);
  }
  return letters;
}

}  // namespace

bool is_optimizer_path(const std::string& owner) {
  return ("/" + owner + "/").find("/optimizer/") != std::string::npos;
}

void WeightsReader::add(const VariableReader& file) {
  const std::vector<std::string> paths = file.paths();
  std::map<std::string, std::set<std::string>> members;
  for (const std::string& path : paths) {
    const auto [parent, name] = split_last(path);
    members[parent].insert(name);
  }
  for (const std::string& path : paths) {
    const auto [owner, name] = split_last(usual_path(path));
    if (name != "vars" || owner.ends_with(inner_lookup) || file.kind_of(path) != Hdf5Reader::Kind::group) continue;
    Group& group = groups_[owner];
    if (group.name.empty()) group.name = file.text_attribute(path, "name");
    for (const std::string& member : members[path]) {
      const std::string dataset = format_text("{}/{}", path, member);
      group.members[member] =
          is_optimizer_path(owner) ? file.read_training_state(dataset) : file.read_variable(dataset);
    }
  }
}

Weights WeightsReader::finish() const {
  Weights weights;
  for (const auto& [owner, group] : groups_)
    weights[owner] = {group.name, values_in_order(variables_path(owner), group.members)};
  return weights;
}

void name_groups(const Config& model, const std::string& path,
                 const std::function<std::string(const std::string&)>& renamed, Weights& weights) {
  const Config& layers = model.at("config").is_map() ? optional_at(model.at("config"), "layers") : model.at("config");
  if (!is_model_class(class_of(model)) || !layers.is_list()) return;
  const std::string folder = path.empty() ? "layers/" : path + "/layers/";
  std::map<std::string, std::string> paths;
  for (auto group = weights.lower_bound(folder); group != weights.end() && group->first.starts_with(folder); ++group) {
    const std::string step = group->first.substr(folder.size());
    if (step.find('/') == std::string::npos) paths[letters_of(step)] = group->first;
  }
  std::map<std::string, int> counts;
  for (const Config& layer : layers.items()) {
    const Config& module = optional_at(layer, "module");
    if (module.is_text() && module.as_text().starts_with("keras.src.ops")) continue;
    const int count = counts[class_of(layer)]++;
    const auto found = paths.find(letters_of(class_of(layer)) + (count > 0 ? to_text(count) : ""));
    if (found == paths.end()) continue;
    if (std::string& name = weights[found->second].name; name.empty()) name = renamed(name_of(layer));
    name_groups(layer, found->second, renamed, weights);
  }
}

std::string variable_path(const std::string& owner, size_t index) {
  return format_text("{}/{}", variables_path(owner),
                     index == 0 && is_lookup_path(owner) ? idf_dataset : to_text(index));
}

void add_weights(Hdf5Writer& file, const Weights& weights) {
  for (const auto& [owner, group] : weights) {
    const std::string path = variables_path(owner);
    file.add_group(path);
    file.add_attribute(path, "name", group.name);
    for (size_t index = 0; index < group.values.size(); ++index)
      file.add_variable(variable_path(owner, index), group.values[index]);
    if (is_lookup_path(owner) && !group.values.empty() && split_last(owner).second.starts_with("text_vectorization")) {
      const std::string inner = variables_path(owner + std::string(inner_lookup));
      file.add_array(inner + "/" + idf_dataset, group.values[0]);
      file.add_attribute(inner, "name", group.name + "_lookup");
    }
  }
}

}  // namespace lamina::io
