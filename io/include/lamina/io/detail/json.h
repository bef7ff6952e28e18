#pragma once

#include <lamina/graph/config.h>

#include <string>
#include <string_view>

namespace lamina::io {

/// NaN and the infinities are written as Python's json module writes them.
std::string to_json(const Config& config);
/// `origin` stands for the file's name in errors.
Config parse_json(std::string_view text, const std::string& origin);

}  // namespace lamina::io
