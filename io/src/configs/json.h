#pragma once

#include <lamina/graph/config.h>

#include <functional>
#include <string>
#include <string_view>

namespace lamina::io {

/// NaN and the infinities are written as Python's json module writes them.
std::string to_json(const Config& config);
/// Each takes about 200 bytes as a Config. A layer has about 100, and a vocabulary one for each word.
inline constexpr size_t most_json_values = 4'000'000;
/// Sees each value inside a list or a map, with the keys that lead to it ("" for an item of a list). A value for which
/// it returns true is left out of the result, so it can take a map that is too long for a Config.
using JsonTaker = std::function<bool(const std::vector<std::string>& keys, const Config& value)>;
/// `origin` stands for the file's name in errors.
Config parse_json(std::string_view text, const std::string& origin, size_t most_values = most_json_values,
                  const JsonTaker& taker = {});

}  // namespace lamina::io
