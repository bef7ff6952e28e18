#include "jobs/chosen_file.h"

#include <lamina/io/internal/arrays.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/yaml.h>

#include <filesystem>

#include "jobs/job_data.h"
#include "jobs/wrapped_text.h"
#include "run/folder/run_folder.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

/// A relative path, or a list of them, as a config in `folder` has to spell it.
Config seen_from(const fs::path& folder, const Config& value) {
  if (value.is_list()) {
    Config list = Config::list();
    for (const Config& item : value.items()) list.push_back(seen_from(folder, item));
    return list;
  }
  if (!value.is_text() || fs::path(value.as_text()).is_absolute()) return value;
  // A link keeps its own name, since the paths in a table start from the folder that it is named in.
  const fs::path path = fs::absolute(path_in(value));
  return (fs::relative(path.parent_path(), fs::absolute(folder)) / path.filename()).lexically_normal().string();
}

Config data_seen_from(const fs::path& folder, Config data) {
  for (const std::string& name : data.keys()) {
    Config& part = *data.find(name);
    const Names keys =
        is_source(part) ? Names{"csv", "texts", "text_file", "images", "masks"} : Names{"x", "y", "sample_weight"};
    for (const std::string& key : keys) {
      if (part.find(key) != nullptr) part.set(key, seen_from(folder, part.at(key)));
    }
  }
  return data;
}

std::string chosen_text(const ChosenConfig& chosen, const std::string& folder) {
  Config config = chosen.config;
  config.set("data", data_seen_from(folder, config.at("data")));
  if (const Config* weights = config.at("model").find("weights"))
    config.find("model")->set("weights", seen_from(folder, *weights));
  // A fold has validated, and the callbacks may watch that.
  if (chosen.is_fold && part_of(config.at("data"), "validation").is_null() &&
      config.at("fit").find("validation_split") == nullptr)
    config.find("fit")->set("validation_split", 0.2);

  std::string text = wrapped("# ",
                             "lamina chose this config for the data. Edit it, and train it like any other: `lamina "
                             "train config.yaml --output FOLDER`. Its paths start from this folder.",
                             "# ");
  for (const std::string& section : config.keys()) {
    if (section == "model") text += wrapped("# ", chosen.parts.at("comment").as_text(), "# ");
    text += to_yaml(Config::map({{section, config.at(section)}}));
  }
  return text;
}

bool is_taken(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::string chosen_file_in(const std::string& folder) { return fs::path(folder) / "config.yaml"; }

}  // namespace

void check_chosen_file(const ChosenConfig& chosen, const std::string& folder, bool resumes) {
  const std::string path = chosen_file_in(folder);
  io::require_not_input(path, files_read_by(chosen.config));
  if (!is_taken(path) || (resumes && is_taken(RunFolder::files_in(folder)[0]))) return;
  if (io::read_file(path) == chosen_text(chosen, folder)) return;
  refuse_at({folder},
            "this folder holds another config.yaml, where the run would write the one that lamina has chosen. Give "
            "another --output, or rename that file.");
}

void write_chosen_file(const ChosenConfig& chosen, const std::string& folder) {
  if (const std::string path = chosen_file_in(folder); !is_taken(path))
    io::write_file(path, chosen_text(chosen, folder));
}

}  // namespace lamina::detail
