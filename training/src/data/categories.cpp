#include "data/categories.h"

#include <lamina/io/detail/text.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace lamina::detail {
namespace {

bool is_digits(std::string_view text) { return !text.empty() && text.find_first_not_of("0123456789") == text.npos; }

/// NaN if it is no number.
double value_of(const std::string& name) {
  double value = NAN;
  return std::from_chars(name.data(), name.data() + name.size(), value).ptr == name.data() + name.size() ? value : NAN;
}

}  // namespace

std::string category_name(std::string_view cell) {
  const size_t mark = cell.find_first_of(".,"), sign = cell.starts_with('-') ? 1 : 0;
  if (mark == cell.npos || !is_digits(cell.substr(sign, mark - sign)) || !is_digits(cell.substr(mark + 1)))
    return io::composed(cell);
  // 1,000 may be a thousand, and 1.10 is another version than 1.1.
  const std::string_view whole = cell.substr(0, mark), fraction = cell.substr(mark + 1);
  if (fraction.size() == 3) return std::string(cell);
  if (fraction.find_first_not_of('0') == cell.npos) return std::string(whole);
  return std::string(whole).append(".").append(fraction);
}

void sort_categories(std::vector<std::string>& names) {
  std::sort(names.begin(), names.end());
  if (std::any_of(names.begin(), names.end(), [](const std::string& name) { return std::isnan(value_of(name)); }))
    return;
  std::stable_sort(names.begin(), names.end(),
                   [](const std::string& a, const std::string& b) { return value_of(a) < value_of(b); });
}

CategoryIndex::CategoryIndex(const std::vector<std::string>& names) {
  for (int32_t number = 0; number < std::ssize(names); ++number) {
    exact_.emplace(names[number], number);
    const auto [entry, is_new] = loose_.try_emplace(io::folded(names[number]), number);
    if (is_new) continue;
    if (!twins_) twins_ = {entry->second.value_or(0), number};
    entry->second.reset();
  }
}

std::optional<int32_t> CategoryIndex::find(const std::string& name) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
  const auto found = loose_.find(io::folded(name));
  return found != loose_.end() ? found->second : std::nullopt;
}

}  // namespace lamina::detail
