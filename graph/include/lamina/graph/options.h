#pragma once

// Options are declared once, as rows of (type, name, default, rules…). Reading, writing and checking follow from that.

#include <lamina/graph/config.h>
#include <lamina/graph/shape.h>

#include <limits>
#include <optional>
#include <string>
#include <vector>

#define LAMINA_PARENS ()
#define LAMINA_EXPAND(...) LAMINA_EXPAND2(LAMINA_EXPAND2(LAMINA_EXPAND2(LAMINA_EXPAND2(__VA_ARGS__))))
#define LAMINA_EXPAND2(...) LAMINA_EXPAND1(LAMINA_EXPAND1(LAMINA_EXPAND1(LAMINA_EXPAND1(__VA_ARGS__))))
#define LAMINA_EXPAND1(...) LAMINA_EXPAND0(LAMINA_EXPAND0(__VA_ARGS__))
#define LAMINA_EXPAND0(...) __VA_ARGS__
#define LAMINA_EACH(macro, ...) __VA_OPT__(LAMINA_EXPAND(LAMINA_EACH_STEP(macro, __VA_ARGS__)))
#define LAMINA_EACH_STEP(macro, row, ...) macro row __VA_OPT__(LAMINA_EACH_AGAIN LAMINA_PARENS(macro, __VA_ARGS__))
#define LAMINA_EACH_AGAIN() LAMINA_EACH_STEP
#define LAMINA_MEMBER(type, name, init, ...) type name = init;
#define LAMINA_VISIT(type, name, init, ...) visit(#name, self.name __VA_OPT__(, ) __VA_ARGS__);

/// Declares plain members and a `describe` that visits them. The struct may also have a `static Config unsupported()`:
/// Keras's arguments that lamina lacks, each with the one value at which it is accepted.
#define LAMINA_OPTIONS(...)                                                          \
  LAMINA_EACH(LAMINA_MEMBER, __VA_ARGS__)                                            \
  static void describe([[maybe_unused]] auto& self, [[maybe_unused]] auto&& visit) { \
    LAMINA_EACH(LAMINA_VISIT, __VA_ARGS__)                                           \
  }

namespace lamina {

/// A condition on an option's value; on each item, where that is a list. An absent optional passes.
struct Rule {
  enum class Kind : uint8_t { required, range, choice };
  Kind kind = Kind::range;
  double low = -std::numeric_limits<double>::infinity(), high = std::numeric_limits<double>::infinity();
  bool excludes_low = false, excludes_high = false;
  std::vector<std::string> choices = {};
};
namespace rules {
/// The option has no default: it must differ from its type's `{}`.
inline const Rule required{.kind = Rule::Kind::required};
inline const Rule positive{.low = 0, .excludes_low = true, .excludes_high = true};
inline const Rule non_negative{.low = 0, .excludes_high = true};
/// At least 0, and less than 1.
inline const Rule fraction{.low = 0, .high = 1, .excludes_high = true};
inline Rule between(double low, double high) { return {.low = low, .high = high}; }
template <class... Names>
Rule one_of(const Names&... names) {
  return {.kind = Rule::Kind::choice, .choices = {names...}};
}
}  // namespace rules
using namespace rules;

template <class T>
concept Options = requires(T& options) {
  T::describe(options, [](const char*, auto&, const auto&...) {});
};

// An option's type needs these two overloads, or the members `static T from_config(const Config&)` and `config()`.
void read_value(const Config& config, bool& value);
void read_value(const Config& config, int& value);
void read_value(const Config& config, int64_t& value);
void read_value(const Config& config, double& value);
void read_value(const Config& config, std::string& value);
void read_value(const Config& config, DType& value);
void read_value(const Config& config, Dim& value);
void read_value(const Config& config, Shape& value);
inline void read_value(const Config& config, Config& value) { value = config; }
inline Config write_value(const Config& value) { return value; }
Config write_value(DType value);
Config write_value(const Shape& value);
template <std::same_as<Dim> Exactly>
Config write_value(Exactly value) {
  return value == unknown ? Config() : Config(value.code());
}

template <class T>
requires requires(const Config& config) { T::from_config(config); }
void read_value(const Config& config, T& value) { value = T::from_config(config); }
template <class T>
requires requires(const T& value) { value.config(); }
Config write_value(const T& value) { return value.config(); }

template <Options T>
T read_options(const Config& arguments, std::string_view owner);
template <Options T>
Config write_options(const T& options);
template <Options T>
void read_value(const Config& config, T& value) {
  value = read_options<T>(config, "it");
}
template <Options T>
Config write_value(const T& value) {
  return write_options(value);
}

template <class T>
void read_value(const Config& config, std::vector<T>& values) {
  values.clear();
  for (const Config& item : config.one_or_more()) read_value(item, values.emplace_back());
}
template <class T>
Config write_value(const std::vector<T>& values) {
  Config list = Config::list();
  for (const T& value : values) list.push_back(write_value(value));
  return list;
}
template <class T>
void read_value(const Config& config, std::optional<T>& value) {
  value.reset();
  if (!config.is_null()) read_value(config, value.emplace());
}
template <class T>
Config write_value(const std::optional<T>& value) {
  return value ? write_value(*value) : Config();
}

namespace detail {
/// `is_unset`: the value equals its type's `{}`.
void check_rule(const Rule& rule, const Config& value, bool is_unset, std::string_view owner, const char* name);
/// Refuses a key that is neither among `names` nor in `unsupported` with the value given there.
void check_argument_names(const Config& arguments, std::vector<std::string> names, const Config& unsupported,
                          std::string_view owner);
[[noreturn]] void rethrow_for_argument(Error& error, const Config& value, std::string_view owner, const char* name);

template <class Value, class... Rules>
void check_option(const Value& value, std::string_view owner, const char* name, const Rules&... rules) {
  if constexpr (sizeof...(Rules) > 0) {
    const Config written = write_value(value);
    (check_rule(rules, written, rules.kind == Rule::Kind::required && written == write_value(Value{}), owner, name),
     ...);
  }
}
}  // namespace detail

/// Refuses the first option that breaks one of its rules. `owner` is the name to blame: "Dense".
template <Options T>
void check_options(const T& options, std::string_view owner) {
  T::describe(options, [&](const char* name, const auto& value, const auto&... rules) {
    detail::check_option(value, owner, name, rules...);
  });
}

/// Options from a map of arguments, checked. What is not given keeps its default.
template <Options T>
T read_options(const Config& arguments, std::string_view owner) {
  T options{};
  std::vector<std::string> names;
  T::describe(options, [&](const char* name, const auto&...) { names.emplace_back(name); });
  Config unsupported;
  if constexpr (requires { T::unsupported(); }) unsupported = T::unsupported();
  detail::check_argument_names(arguments, std::move(names), unsupported, owner);

  T::describe(options, [&](const char* name, auto& value, const auto&... rules) {
    const Config* given = arguments.find(name);
    try {
      if (given != nullptr) read_value(*given, value);
    } catch (Error& error) {
      detail::rethrow_for_argument(error, *given, owner, name);
    }
    located((given ? given : &arguments)->where(), [&] { detail::check_option(value, owner, name, rules...); });
  });
  return options;
}

template <Options T>
Config write_options(const T& options) {
  Config arguments = Config::map();
  T::describe(options,
              [&](const char* name, const auto& value, const auto&...) { arguments.set(name, write_value(value)); });
  return arguments;
}

}  // namespace lamina
