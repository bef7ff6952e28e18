#pragma once

#include <lamina/graph/config.h>

#include <filesystem>

namespace lamina::io {

/// `read_yaml`, without the top-level entries that are there only to be named, as `defaults: &dense {…}` is: those
/// whose whole value an alias repeats, and whose key is none of `sections`.
Config read_yaml_sections(const std::filesystem::path& path, const std::vector<std::string>& sections);

}  // namespace lamina::io
