#include "keras/weights.h"

#include <algorithm>
#include <set>

#include "keras/config.h"
#include "keras/vocabularies.h"

namespace lamina::io {
namespace {

/// The path up to its last slash, and the rest.
std::pair<std::string, std::string> split_last(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return {"", path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

Tensors read_values(const Hdf5Reader& file, const std::string& path, const std::set<std::string>& members) {
  if (members == std::set<std::string>{idf_dataset}) return {read_variable(file, path + "/" + idf_dataset)};
  Tensors values;
  for (size_t index = 0; index < members.size(); ++index) {
    if (!members.contains(to_text(index))) {
      refuse("/{} holds {}, but variables are numbered from 0 without gaps.", path,
             std::vector<std::string>(members.begin(), members.end()));
    }
    values.push_back(read_variable(file, format_text("{}/{}", path, index)));
  }
  return values;
}

/// A group's path with '/' alone, and with the attribute names of today's Keras.
std::string usual_path(std::string path) {
  std::replace(path.begin(), path.end(), '\\', '/');  // Keras on Windows joins paths with backslashes
  for (const char* old : {"/_query_dense/", "/_key_dense/", "/_value_dense/", "/_output_dense/"}) {
    const size_t at = path.find(old);
    // GroupQueryAttention has the underscores to this day.
    if (at != std::string::npos && split_last(path.substr(0, at)).second.starts_with("multi_head_attention"))
      path.erase(at + 1, 1);
  }
  return path;
}

/// The same for a class's name and for its snake case.
std::string letters_of(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (c != '_') letters += to_lower(c);
  }
  return letters;
}

}  // namespace

Tensor read_variable(const Hdf5Reader& file, const std::string& dataset) {
  return in_dataset(dataset, [&] {
    const bool is_double = file.element_type(dataset) == element_type_of(DType::float64);
    return file.read_array(dataset, is_double ? std::optional(DType::float64) : std::nullopt);
  });
}

Weights read_weights(const Hdf5Reader& file) {
  Weights weights;
  const std::vector<std::string> paths = file.paths();
  std::map<std::string, std::set<std::string>> members;
  for (const std::string& path : paths) {
    const auto [parent, name] = split_last(path);
    members[parent].insert(name);
  }
  for (const std::string& path : paths) {
    const auto [owner, name] = split_last(usual_path(path));
    if (name != "vars" || owner.ends_with(inner_lookup) || file.kind_of(path) != Hdf5Reader::Kind::group) continue;
    weights[owner] = {file.text_attribute(path, "name"), read_values(file, path, members[path])};
  }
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
      file.add_array(variable_path(owner, index), group.values[index]);
    if (is_lookup_path(owner) && !group.values.empty() && split_last(owner).second.starts_with("text_vectorization")) {
      const std::string inner = variables_path(owner + std::string(inner_lookup));
      file.add_array(inner + "/" + idf_dataset, group.values[0]);
      file.add_attribute(inner, "name", group.name + "_lookup");
    }
  }
}

}  // namespace lamina::io
