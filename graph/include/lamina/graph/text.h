#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

/// How a value reads in a message, whatever the locale. Overload it for your own types.
inline std::string to_text(std::string_view text) { return std::string(text); }
std::string to_text(float number);
std::string to_text(double number);
template <std::integral Integer>
std::string to_text(Integer number) {
  if constexpr (std::same_as<Integer, bool>) return number ? "true" : "false";
  return std::to_string(number);
}
/// The items, with commas between them.
template <class Item>
std::string to_text(const std::vector<Item>& items) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) text += (i > 0 ? ", " : "") + to_text(items[i]);
  return text;
}

namespace detail {
/// A value that becomes text only when a message is made, so a check that holds costs little code and no time.
class Printable {
 public:
  template <class Value>
  Printable(const Value& value)
      : value_(&value), print_([](const void* any) { return std::string(to_text(*static_cast<const Value*>(any))); }) {}
  Printable(const char* text) : value_(text), print_(print_characters) {}

  std::string text() const { return print_(value_); }

 private:
  static std::string print_characters(const void* text);

  const void* value_;
  std::string (*print_)(const void*);
};

std::string fill_pattern(std::string_view pattern, std::initializer_list<Printable> values);
}  // namespace detail

/// Replaces each {} in `pattern` by the text of the next value.
template <class... Values>
std::string format_text(std::string_view pattern, const Values&... values) {
  return detail::fill_pattern(pattern, {detail::Printable(values)...});
}

/// " Did you mean 'x'?" for the nearest of `known`, or a list of them when none is near.
std::string suggest(std::string_view name, const std::vector<std::string>& known);

}  // namespace lamina
