#include "jobs/job_config.h"

#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/hub.h>
#include <lamina/io/internal/keras.h>
#include <lamina/io/yaml.h>

#include <filesystem>

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> section_names() { return {"seed", "model", "compile", "data", "fit", "federated", "output"}; }

void add_texts_as_paths(const Config& value, std::vector<std::string>& paths) {
  if (value.is_text() && !value.as_text().empty()) paths.push_back(path_in(value));
  if (value.is_list()) {
    for (const Config& item : value.items()) add_texts_as_paths(item, paths);
  }
  if (!value.is_map()) return;
  for (const std::string& key : value.keys()) {
    // A list of tokens is long, and names no file.
    if (key != "vocabulary" || !value.at(key).is_list()) add_texts_as_paths(value.at(key), paths);
  }
}

}  // namespace

Config read_config(const std::string& path, const std::vector<std::string>& overrides) {
  if (io::is_published_model(path))
    refuse_at({path}, "this is a pretrained model, not a config. Name it in one, as `Model: {{file: …}}`.");
  io::refuse_foreign_model(path);
  if (io::is_model_file(path))
    refuse_at({path}, "this is a model file, not a config. Name it in one, as `model: FILE`.");
  Config config = io::read_yaml_sections(path, section_names());
  if (!config.is_map()) refuse_at({path}, "a config is a map with the sections model, compile, data and fit.");
  for (const std::string& assignment : overrides) io::apply_override(config, assignment);
  check_sections(config);
  return config;
}

const Config& part_of(const Config& config, const std::string& key) {
  static const Config absent;
  const Config* part = config.is_map() ? config.find(key) : nullptr;
  return part != nullptr ? *part : absent;
}

std::string path_in(const Config& value) {
  const Location& where = value.where();
  if (value.as_text().empty()) refuse_at(where, "expected a path, got empty text.");
  return where.line > 0 && !io::is_hub_name(value.as_text())
             ? (fs::path(where.file).parent_path() / value.as_text()).string()
             : value.as_text();
}

std::vector<std::string> files_read_by(const Config& config) {
  std::vector<std::string> paths = {config.where().file};
  for (const char* name : {"model", "data", "federated"}) {
    if (const Config* section = config.find(name)) add_texts_as_paths(*section, paths);
  }
  return paths;
}

void check_sections(const Config& config) { config.allow_only(section_names(), "a config", "section"); }

const Config& required_section(const Config& parent, const char* key, std::string_view owner) {
  const Config* section = parent.find(key);
  if (section == nullptr || section->is_null())
    refuse_at((section != nullptr ? section : &parent)->where(), "{} needs '{}'.", owner, key);
  return *section;
}

std::string output_of(const Config& config, const std::string& config_path, const JobOptions& options) {
  const Config* output = config.find("output");
  const std::string configured = output != nullptr && !output->is_null()
                                     ? path_in(*output)
                                     : (fs::path("runs") / fs::path(config_path).stem()).string();
  return options.output.empty() ? configured : options.output;
}

Config with_first_defaults(const Config& config, const std::string& path, const JobOptions& options) {
  std::error_code ignored;
  // A pipe cannot be read again.
  if (!fs::is_regular_file(path, ignored)) return config;
  const FirstDefaults first(true);
  return read_config(path, options.overrides);
}

}  // namespace lamina::detail
