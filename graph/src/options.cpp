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

void detail::check_rule(const Rule& rule, const Config& value, bool is_unset, std::string_view owner,
                        const char* name) {
  if (rule.kind == Rule::Kind::required) {
    return require(
        !is_unset,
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

void detail::check_argument_names(const Config& arguments, std::vector<std::string> names, const Config& unsupported,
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

void detail::note_rule(Argument& argument, const Rule& rule, const Config& unset) {
  if (rule.kind == Rule::Kind::required) {
    argument.is_required = argument.default_value == unset;
  } else {
    argument.rules.push_back(rule);
  }
}

void detail::add_unsupported(ArgumentList& arguments, const Config& unsupported) {
  for (const std::string& name : unsupported.keys())
    arguments.push_back({.name = name, .default_value = unsupported.at(name)});
}

void detail::rethrow_for_argument(Error& error, const Config& value, std::string_view owner, const char* name) {
  error.add_context(format_text("{} '{}': ", possessive(owner), name));
  error.locate(value.where());
  throw;
}

}  // namespace lamina
