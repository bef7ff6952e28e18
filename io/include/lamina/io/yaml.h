#pragma once

#include <lamina/graph/config.h>

#include <filesystem>
#include <string>

namespace lamina {

Config read_yaml(const std::filesystem::path& path);
/// `origin` stands for the file's name in errors.
Config parse_yaml(const std::string& text, const std::string& origin = "yaml");

/// Text that `parse_yaml` reads back, with a line for each section's key and each of a model's layers.
std::string to_yaml(const Config& config);

/// Applies `a.b.c=VALUE`, where VALUE is YAML. A number picks a list's item, a missing key is added, and a bare `Name`
/// on the way becomes `{Name: {…}}`. All that it adds is located at the file "`flag` a.b.c=VALUE", line 0.
void apply_override(Config& config, const std::string& assignment, const std::string& flag = "--set");

}  // namespace lamina
