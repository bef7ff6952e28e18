#include "core/optimizers/name_patterns.h"

#include <lamina/graph/error.h>

#include <algorithm>
#include <regex>

namespace lamina::detail {
namespace {

// Patterns come from model files too, and std::regex recurses over them.
constexpr size_t longest_pattern = 1000;

}  // namespace

NameFilter name_filter(const std::vector<std::string>& patterns, const char* argument) {
  std::vector<std::regex> expressions;
  for (const std::string& pattern : patterns) {
    require(pattern.size() <= longest_pattern, "'{}' takes patterns of up to {} characters, got one of {}.", argument,
            longest_pattern, pattern.size());
    try {
      expressions.emplace_back(pattern);
    } catch (const std::regex_error&) {
      refuse("'{}' takes regular expressions, and '{}' is none. To match any text, write .* and not *.", argument,
             pattern);
    }
  }
  return [expressions](const std::string& name) {
    return std::any_of(expressions.begin(), expressions.end(),
                       [&](const std::regex& expression) { return std::regex_search(name, expression); });
  };
}

}  // namespace lamina::detail
