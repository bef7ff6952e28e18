#include <fmt/args.h>
#include <fmt/format.h>
#include <lamina/graph/text.h>

#include <algorithm>
#include <numeric>

namespace lamina {
namespace {

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

/// The edit distance between two names, ignoring case. Swapping neighbours is one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(previous.begin(), previous.end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = previous[j - 1] + (lower(a[i - 1]) == lower(b[j - 1]) ? 0 : 1);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, replaced});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], before[j - 2] + 1);
    }
    std::swap(before, previous);
    std::swap(previous, row);
  }
  return previous.back();
}

}  // namespace

std::string to_text(float number) { return fmt::format("{}", number); }
std::string to_text(double number) { return fmt::format("{}", number); }

std::string detail::Printable::print_characters(const void* text) { return static_cast<const char*>(text); }

std::string detail::fill_pattern(std::string_view pattern, std::initializer_list<Printable> values) {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const Printable& value : values) store.push_back(value.text());
  return fmt::vformat(pattern, store);
}

std::string suggest(std::string_view name, const std::vector<std::string>& known) {
  if (known.empty()) return "";
  const std::string* nearest = &known.front();
  size_t least = SIZE_MAX;
  // The distance takes the product of the lengths.
  constexpr size_t most_compared = 100;
  name = name.substr(0, most_compared);
  for (const std::string& candidate : known) {
    const size_t distance = edit_distance(name, std::string_view(candidate).substr(0, most_compared));
    if (distance >= least) continue;
    least = distance;
    nearest = &candidate;
  }
  if (least <= std::max<size_t>(2, name.size() / 3)) return format_text(" Did you mean '{}'?", *nearest);
  constexpr size_t most_listed = 24;
  if (known.size() > most_listed) return format_text(" The nearest is '{}'.", *nearest);
  return format_text(" There are: {}.", known);
}

}  // namespace lamina
