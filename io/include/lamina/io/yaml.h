#pragma once

#include <lamina/graph/config.h>

#include <string>

namespace lamina {

Config read_yaml(const std::string& path);
/// `origin` stands for the file's name in errors.
Config parse_yaml(const std::string& text, const std::string& origin = "yaml");

/// Text that `parse_yaml` reads back, with a line for each section's key and each of a model's layers.
std::string to_yaml(const Config& config);

}  // namespace lamina
