#pragma once

// What the rows of LAMINA_OPTIONS say, as data: for `lamina help`, the schema of configs, and resuming old runs.

#include <lamina/graph/options.h>

#include <typeinfo>

namespace lamina::detail {

struct Argument {
  std::string name;
  /// Of the value, or of a list's items. Null for one of Keras's arguments that works only at its default.
  const std::type_info* type = nullptr;
  /// Set if that type is a struct of options itself.
  std::vector<Argument> (*members)() = nullptr;
  bool is_optional = false, is_list = false, is_required = false;
  Config default_value = {};
  std::vector<Rule> rules = {};
};
using ArgumentList = std::vector<Argument>;

struct ClassInfo {
  std::string name;
  std::vector<std::string> aliases = {};
  /// Unset if its factory reads them by itself.
  std::optional<ArgumentList> arguments = {};
};

template <Options T>
ArgumentList arguments_of();

template <class Value>
inline constexpr bool is_vector = false;
template <class Item>
inline constexpr bool is_vector<std::vector<Item>> = true;
template <class Value>
inline constexpr bool is_optional = false;
template <class Inner>
inline constexpr bool is_optional<std::optional<Inner>> = true;

template <class Value>
void note_type(Argument& argument) {
  if constexpr (is_optional<Value>) {
    argument.is_optional = true;
    note_type<typename Value::value_type>(argument);
  } else if constexpr (is_vector<Value>) {
    argument.is_list = true;
    argument.type = &typeid(typename Value::value_type);
  } else {
    argument.type = &typeid(Value);
    if constexpr (Options<Value>) argument.members = arguments_of<Value>;
  }
}

/// "at least 0 and less than 1"
std::string range_text(const Rule& rule);
/// `unset` is the `{}` of the argument's type.
void note_rule(Argument& argument, const Rule& rule, const Config& unset);
void add_unsupported(ArgumentList& arguments, const Config& unsupported);

template <class Value, class... Rules>
void add_argument(ArgumentList& arguments, const char* name, const Value& value, const Rules&... rules) {
  Argument& argument = arguments.emplace_back();
  argument.name = name;
  note_type<Value>(argument);
  if constexpr (requires { write_value(value); }) argument.default_value = write_value(value);
  if constexpr (sizeof...(Rules) > 0) (note_rule(argument, rules, write_value(Value{})), ...);
}

template <Options T>
ArgumentList arguments_of() {
  ArgumentList arguments;
  const T defaults{};
  T::describe(defaults, [&](const char* name, const auto&... row) { add_argument(arguments, name, row...); });
  if constexpr (requires { T::unsupported(); }) add_unsupported(arguments, T::unsupported());
  return arguments;
}

}  // namespace lamina::detail
