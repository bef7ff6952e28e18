#include "jobs/job_config.h"

#include <lamina/io/detail/model_file.h>
#include <lamina/io/detail/override.h>
#include <lamina/io/detail/yaml_file.h>
#include <lamina/io/yaml.h>

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> section_names() { return {"seed", "model", "compile", "data", "fit", "federated", "output"}; }

}  // namespace

Config read_config(const std::string& path, const std::vector<std::string>& overrides) {
  if (io::is_model_file(path))
    refuse_at({path}, "this is a model file, not a config. Name it in one, as `model: FILE`.");
  Config config = io::read_yaml_sections(path, section_names());
  if (!config.is_map()) refuse_at({path}, "a config is a map with the sections model, compile, data and fit.");
  for (const std::string& assignment : overrides) io::apply_override(config, assignment);
  check_sections(config);
  return config;
}

std::string path_in(const Config& value) {
  const Location& where = value.where();
  if (value.as_text().empty()) refuse_at(where, "expected a path, got empty text.");
  return where.line > 0 ? (fs::path(where.file).parent_path() / value.as_text()).string() : value.as_text();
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

}  // namespace lamina::detail
