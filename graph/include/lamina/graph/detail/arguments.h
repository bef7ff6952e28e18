#pragma once

// What the rows of LAMINA_OPTIONS say, as data: for `lamina help`, the schema of configs, and resuming old runs.

#include <lamina/graph/options.h>

namespace lamina::detail {

struct Argument {
  std::string name;
  std::string description = {};
  /// The type of the value, or of a list's items. Null for one of Keras's arguments that works only at its default.
  const std::type_info* type = nullptr;
  /// Set if that type is a struct of options itself.
  const OptionsType* members = nullptr;
  bool is_optional = false, is_list = false, is_required = false;
  Config default_value = {};
  std::vector<Rule> rules = {};
};
using ArgumentList = std::vector<Argument>;

struct ClassInfo {
  std::string name;
  std::vector<std::string> aliases = {};
  /// The class's arguments; unset if its factory reads them by itself.
  std::optional<ArgumentList> arguments = {};
};

ArgumentList arguments_of(const OptionsType& type);
template <Options T>
ArgumentList arguments_of() {
  return arguments_of(options_type<T>);
}

/// A range rule in words: "at least 0 and less than 1".
std::string range_text(const Rule& rule);

}  // namespace lamina::detail
