#pragma once

#include <functional>
#include <string>
#include <vector>

namespace lamina::detail {

using NameFilter = std::function<bool(const std::string& name)>;

/// Tells whether a name holds a match of one of these regular expressions. `argument` is the name to blame.
NameFilter name_filter(const std::vector<std::string>& patterns, const char* argument);

}  // namespace lamina::detail
