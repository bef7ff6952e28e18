#pragma once

// Options are declared once, as rows of (type, name, default, rules…, "description"). Reading, writing, checking and
// `lamina help` follow from that. The rules and the description may be left out.

#include <lamina/graph/config.h>
#include <lamina/graph/shape.h>

#include <limits>
#include <optional>
#include <string>
#include <typeinfo>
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
#define LAMINA_VISIT(type, name, init, ...) visit(#name, self.name, ::lamina::detail::Notes{__VA_ARGS__});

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
namespace detail {
Rule choice_rule(std::initializer_list<std::string_view> names);

/// What follows the default in an option's row.
struct Note {
  Note(const Rule& given) : rule(&given) {}
  Note(const char* text) : description(text) {}
  const Rule* rule = nullptr;
  const char* description = nullptr;
};
using Notes = std::initializer_list<Note>;
}  // namespace detail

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
  return detail::choice_rule({names...});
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

template <std::default_initializable T>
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
template <std::default_initializable T>
void read_value(const Config& config, std::optional<T>& value) {
  value.reset();
  if (!config.is_null()) read_value(config, value.emplace());
}
template <class T>
Config write_value(const std::optional<T>& value) {
  return value ? write_value(*value) : Config();
}

namespace detail {

// The templates here only erase types. So a struct of options compiles to one list of its rows, and all the work on
// them is done by functions that are compiled once.

struct OptionsType;

/// The C++ type of an option.
struct RowType {
  /// Either of these two is null for a type that is only written, or only read.
  void (*read)(const Config& config, void* value) = nullptr;
  Config (*write)(const void* value) = nullptr;
  /// Writes the type's `{}`.
  Config (*write_unset)() = nullptr;
  /// The type of the value, or of a list's items.
  const std::type_info* item = nullptr;
  bool is_optional = false, is_list = false;
  /// Set if the value is a struct of options itself.
  const OptionsType* members = nullptr;
};

/// Visits each row of a struct of options.
class RowVisitor {
 public:
  template <class Value>
  void operator()(const char* name, Value& value, Notes notes);

 protected:
  ~RowVisitor() = default;
  virtual void visit(const char* name, void* value, const RowType& type, Notes notes) = 0;
};

/// A struct of options.
struct OptionsType {
  /// Visits the rows of `options`, or of the defaults if that is null.
  void (*visit_rows)(void* options, RowVisitor& visitor);
  Config (*unsupported)();
};

template <Options T>
inline constexpr OptionsType options_type = {
    [](void* options, RowVisitor& visitor) {
      std::optional<T> defaults;
      T::describe(options != nullptr ? *static_cast<T*>(options) : defaults.emplace(), visitor);
    },
    [] {
      if constexpr (requires { T::unsupported(); }) return T::unsupported();
      return Config();
    }};

template <class Value>
constexpr RowType with_items(RowType type, const Value* /*value*/) {
  type.item = &typeid(Value);
  if constexpr (Options<Value>) type.members = &options_type<Value>;
  return type;
}
template <class Item>
constexpr RowType with_items(RowType type, const std::vector<Item>* /*value*/) {
  type.item = &typeid(Item);
  type.is_list = true;
  return type;
}
template <class Inner>
constexpr RowType with_items(RowType type, const std::optional<Inner>* /*value*/) {
  type.is_optional = true;
  return with_items(type, static_cast<const Inner*>(nullptr));
}

template <class Value>
inline constexpr RowType row_type = [] {
  RowType type;
  if constexpr (requires(const Config& config, Value& value) { read_value(config, value); })
    type.read = [](const Config& config, void* value) { read_value(config, *static_cast<Value*>(value)); };
  if constexpr (requires(const Value& value) { write_value(value); })
    type.write = [](const void* value) -> Config { return write_value(*static_cast<const Value*>(value)); };
  if constexpr (requires { write_value(Value{}); }) type.write_unset = []() -> Config { return write_value(Value{}); };
  return with_items(type, static_cast<const Value*>(nullptr));
}();

template <class Value>
void RowVisitor::operator()(const char* name, Value& value, Notes notes) {
  visit(name, &value, row_type<Value>, notes);
}

void check_row(const char* name, const void* value, const RowType& type, Notes notes, std::string_view owner);
/// Checks one value against a rule that holds only with some of the other options.
template <class Value>
void check_option(const Value& value, std::string_view owner, const char* name, const Rule& rule) {
  check_row(name, &value, row_type<Value>, {rule}, owner);
}
/// Refuses a key that is neither among `names` nor in `unsupported` with the value given there.
void check_argument_names(const Config& arguments, std::vector<std::string> names, const Config& unsupported,
                          std::string_view owner);

void check_rows(const OptionsType& type, const void* options, std::string_view owner);
void read_rows(const OptionsType& type, void* options, const Config& arguments, std::string_view owner);
Config write_rows(const OptionsType& type, const void* options);

}  // namespace detail

/// Refuses the first option that breaks one of its rules. `owner` is the name to blame: "Dense".
template <Options T>
void check_options(const T& options, std::string_view owner) {
  detail::check_rows(detail::options_type<T>, &options, owner);
}

/// Options from a map of arguments, checked. What is not given keeps its default.
template <Options T>
T read_options(const Config& arguments, std::string_view owner) {
  T options{};
  detail::read_rows(detail::options_type<T>, &options, arguments, owner);
  return options;
}

template <Options T>
Config write_options(const T& options) {
  return detail::write_rows(detail::options_type<T>, &options);
}

}  // namespace lamina
