#include "keras/weights.h"

#include <algorithm>
#include <set>

namespace lamina::io {
namespace {

/// The path up to its last slash, and the rest.
std::pair<std::string, std::string> split_last(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return {"", path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

Tensors read_values(const Hdf5Reader& file, const std::string& path, const std::set<std::string>& members) {
  Tensors values;
  for (size_t index = 0; index < members.size(); ++index) {
    require(members.contains(to_text(index)), "/{} holds {}, but variables are numbered from 0 without gaps.", path,
            std::vector<std::string>(members.begin(), members.end()));
    values.push_back(read_variable(file, format_text("{}/{}", path, index)));
  }
  return values;
}

}  // namespace

Tensor read_variable(const Hdf5Reader& file, const std::string& dataset) {
  return in_dataset(dataset, [&] {
    const bool is_double = file.element_type(dataset) == element_type_of(DType::float64);
    return file.read_array(dataset, is_double ? std::optional(DType::float64) : std::nullopt);
  });
}

void read_weights(const Hdf5Reader& file, Weights& weights) {
  const std::vector<std::string> paths = file.paths();
  std::map<std::string, std::set<std::string>> members;
  for (const std::string& path : paths) {
    const auto [parent, name] = split_last(path);
    members[parent].insert(name);
  }
  for (const std::string& path : paths) {
    std::string portable = path;
    std::replace(portable.begin(), portable.end(), '\\', '/');  // Keras on Windows joins paths with backslashes
    const auto [owner, name] = split_last(portable);
    if (name != "vars" || file.kind_of(path) != Hdf5Reader::Kind::group) continue;
    if (!weights.contains(owner)) weights[owner].name = file.text_attribute(path, "name");
    weights[owner].values = read_values(file, path, members[path]);
  }
}

void add_weights(Hdf5Writer& file, const Weights& weights) {
  for (const auto& [owner, group] : weights) {
    const std::string path = owner.empty() ? "vars" : owner + "/vars";
    file.add_group(path);
    file.add_attribute(path, "name", group.name);
    for (size_t index = 0; index < group.values.size(); ++index) {
      file.add_array(format_text("{}/{}", path, index), group.values[index]);
    }
  }
}

}  // namespace lamina::io
