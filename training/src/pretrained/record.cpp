#include "pretrained/record.h"

#include <lamina/layers/internal/core.h>

#include <algorithm>

namespace lamina::detail {
namespace {

constexpr auto pretrained_key = "pretrained";

std::string kept_key(size_t record, const std::string& name) {
  return format_text("{}/{}/{}", pretrained_key, record, name);
}

}  // namespace

std::vector<PretrainedPtr> pretrained_in(const Layer& root) {
  std::vector<PretrainedPtr> found;
  for (const LayerVariables& each : variables_by_path(root)) {
    const PretrainedPtr& record = heritage_of(each.layer).pretrained;
    if (record != nullptr && std::ranges::count(found, record) == 0) found.push_back(record);
  }
  return found;
}

std::vector<PretrainedPtr> pretrained_in(const io::ModelFile& file) {
  std::vector<PretrainedPtr> found;
  const Config* entries = file.extra_state.find(pretrained_key);
  if (entries == nullptr) return found;
  for (const Config& entry : entries->items()) {
    Pretrained record = {entry.at("source").as_text(), entry.at("revision").as_text()};
    for (const std::string& name : entry.at("files").keys()) record.files[name] = entry.at("files").at(name).as_text();
    const std::string folder = kept_key(found.size(), "");
    for (const auto& [key, array] : file.extra_arrays) {
      if (key.starts_with(folder)) record.kept[key.substr(folder.size())] = array;
    }
    found.push_back(std::make_shared<const Pretrained>(std::move(record)));
  }
  return found;
}

std::vector<std::string> paths_of_pretrained(const io::ModelFile& file, size_t index) {
  std::vector<std::string> paths;
  read_value(file.extra_state.at(pretrained_key).items().at(index).at("layers"), paths);
  return paths;
}

void write_pretrained(const Layer& root, io::ModelFile& file) {
  std::vector<Config> entries;
  for (const PretrainedPtr& record : pretrained_in(root)) {
    Config files = Config::map(), layers = Config::list();
    for (const auto& [name, content] : record->files) files.set(name, content);
    for (const LayerVariables& each : variables_by_path(root)) {
      if (heritage_of(each.layer).pretrained == record) layers.push_back(each.path);
    }
    for (const auto& [name, array] : record->kept) file.extra_arrays[kept_key(entries.size(), name)] = array;
    entries.push_back(Config::map(
        {{"source", record->source}, {"revision", record->revision}, {"files", files}, {"layers", layers}}));
  }
  if (!entries.empty()) file.extra_state.set(pretrained_key, Config::list(std::move(entries)));
}

void add_pretrained(Restoration& restoration, const Layer& root, const io::ModelFile& file,
                    const std::map<const LayerBase*, std::string>& paths) {
  const std::vector<PretrainedPtr> records = pretrained_in(file);
  std::map<std::string, PretrainedPtr> by_path;
  for (size_t i = 0; i < records.size(); ++i) {
    for (const std::string& path : paths_of_pretrained(file, i)) by_path[path] = records[i];
  }
  for (const LayerVariables& each : variables_by_path(root)) {
    const auto path = paths.find(&each.layer.body());
    const auto record = path != paths.end() ? by_path.find(path->second) : by_path.end();
    if (record == by_path.end()) continue;
    restoration.add_last([layer = each.layer, from = record->second] { heritage_of(layer).pretrained = from; });
  }
}

}  // namespace lamina::detail
