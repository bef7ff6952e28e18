#include <lamina/graph/detail/arguments.h>
#include <lamina/graph/options.h>

#include <algorithm>
#include <cmath>

namespace lamina {
namespace {

bool in_range(const Rule& rule, double value) {
  return (rule.excludes_low ? value > rule.low : value >= rule.low) &&
         (rule.excludes_high ? value < rule.high : value <= rule.high);
}

std::string possessive(std::string_view owner) { return std::string(owner) + (owner == "it" ? "s" : "'s"); }

}  // namespace

std::string detail::range_text(const Rule& rule) {
  std::string text = format_text(rule.excludes_low ? "more than {}" : "at least {}", rule.low);
  if (std::isinf(rule.high)) return text;
  return text + format_text(rule.excludes_high ? " and less than {}" : " and at most {}", rule.high);
}

void read_value(const Config& config, bool& value) { value = config.as_bool(); }
void read_value(const Config& config, int64_t& value) { value = config.as_integer(); }
void read_value(const Config& config, double& value) { value = config.as_real(); }

void read_value(const Config& config, int& value) {
  const int64_t wide = config.as_integer();
  if (wide != static_cast<int>(wide)) refuse_at(config.where(), "{} is too large.", wide);
  value = static_cast<int>(wide);
}

void read_value(const Config& config, std::string& value) { value = config.as_text(); }

void read_value(const Config& config, DType& value) {
  if (config.is_null()) return;
  value = located(config.where(), [&] { return dtype_named(config.as_text()); });
}

void read_value(const Config& config, Dim& value) { value = config.is_null() ? unknown : Dim(config.as_integer()); }

void read_value(const Config& config, Shape& value) {
  value.clear();
  for (const Config& item : config.items()) read_value(item, value.emplace_back());
}

Config write_value(DType value) { return to_text(value); }
Config write_value(const Shape& value) { return write_value(static_cast<const std::vector<Dim>&>(value)); }

namespace detail {
namespace {

/// Calls `action` with each row's name, value, type and notes. No options stand for the defaults.
template <class Action>
void for_each_row(const OptionsType& type, const void* options, Action action) {
  struct Visitor final : RowVisitor {
    Action& action;
    explicit Visitor(Action& given) : action(given) {}
    void visit(const char* name, void* value, const RowType& type, Notes notes) override {
      action(name, value, type, notes);
    }
  } visitor(action);
  type.visit_rows(const_cast<void*>(options), visitor);
}

Config written(const char* name, const void* value, const RowType& type) {
  require(type.write != nullptr, "the type of the option '{}' needs a `config()` member, or a `write_value`.", name);
  return type.write(value);
}

void check_rule(const Rule& rule, const Config& value, const RowType& type, std::string_view owner, const char* name) {
  if (rule.kind == Rule::Kind::required) {
    return require(
        value != type.write_unset(),
        value.is_number() ? "{} needs the argument '{}', and it cannot be 0." : "{} needs the argument '{}'.", owner,
        name);
  }
  for (const Config& item : value.one_or_more()) {
    if (item.is_null()) continue;
    if (rule.kind == Rule::Kind::range && !in_range(rule, item.as_real())) {
      refuse("{} '{}' must be {}, got {}.", possessive(owner), name, range_text(rule), value);
    }
    if (rule.kind == Rule::Kind::choice &&
        std::find(rule.choices.begin(), rule.choices.end(), item.as_text()) == rule.choices.end()) {
      refuse("{} '{}' cannot be {}.{}", possessive(owner), name, item, suggest(item.as_text(), rule.choices));
    }
  }
}

}  // namespace

void check_row(const char* name, const void* value, const RowType& type, Notes notes, std::string_view owner) {
  for (const Note& note : notes) {
    if (note.rule != nullptr) check_rule(*note.rule, written(name, value, type), type, owner, name);
  }
}

void check_argument_names(const Config& arguments, std::vector<std::string> names, const Config& unsupported,
                          std::string_view owner) {
  for (const std::string& name : unsupported.keys()) {
    const Config* given = arguments.find(name);
    if (given == nullptr) continue;
    if (*given != unsupported.at(name)) {
      refuse_at(given->where(), "{} '{}' is not supported: it can only be {}, got {}.", possessive(owner), name,
                unsupported.at(name), *given);
    }
    names.push_back(name);
  }
  arguments.allow_only(names, owner, "argument");
}

Rule choice_rule(std::initializer_list<std::string_view> names) {
  return {.kind = Rule::Kind::choice, .choices = std::vector<std::string>(names.begin(), names.end())};
}

void check_rows(const OptionsType& type, const void* options, std::string_view owner) {
  for_each_row(type, options, [&](const auto&... row) { check_row(row..., owner); });
}

void read_rows(const OptionsType& type, void* options, const Config& arguments, std::string_view owner) {
  std::vector<std::string> names;
  for_each_row(type, options, [&](const char* name, const auto&...) { names.emplace_back(name); });
  check_argument_names(arguments, std::move(names), type.unsupported(), owner);

  for_each_row(type, options, [&](const char* name, void* value, const RowType& row_type, Notes notes) {
    const Config* given = arguments.find(name);
    require(row_type.read != nullptr, "the type of the option '{}' needs a `from_config` member, or a `read_value`.",
            name);
    try {
      if (given != nullptr) row_type.read(*given, value);
    } catch (Error& error) {
      error.add_context(format_text("{} '{}': ", possessive(owner), name));
      error.locate(given->where());
      throw;
    }
    located((given ? given : &arguments)->where(), [&] { check_row(name, value, row_type, notes, owner); });
  });
}

Config write_rows(const OptionsType& type, const void* options) {
  Config arguments = Config::map();
  for_each_row(type, options, [&](const char* name, const void* value, const RowType& row_type, Notes /*notes*/) {
    arguments.set(name, written(name, value, row_type));
  });
  return arguments;
}

ArgumentList arguments_of(const OptionsType& type) {
  ArgumentList arguments;
  for_each_row(type, nullptr, [&](const char* name, const void* value, const RowType& row_type, Notes notes) {
    Argument argument{.name = name,
                      .type = row_type.item,
                      .members = row_type.members,
                      .is_optional = row_type.is_optional,
                      .is_list = row_type.is_list,
                      .default_value = row_type.write != nullptr ? row_type.write(value) : Config()};
    for (const Note& note : notes) {
      if (note.rule == nullptr) {
        argument.description = note.description;
      } else if (note.rule->kind == Rule::Kind::required) {
        argument.is_required = argument.default_value == row_type.write_unset();
      } else {
        argument.rules.push_back(*note.rule);
      }
    }
    arguments.push_back(std::move(argument));
  });
  const Config unsupported = type.unsupported();
  for (const std::string& name : unsupported.keys())
    arguments.push_back({.name = name, .default_value = unsupported.at(name)});
  return arguments;
}

}  // namespace detail
}  // namespace lamina
