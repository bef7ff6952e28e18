#include "core/encoding/categories.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/encoding/category_value.h"

namespace lamina::detail {
namespace {

bool is_digits(std::string_view text) { return !text.empty() && text.find_first_not_of("0123456789") == text.npos; }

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
  if (std::any_of(names.begin(), names.end(), [](const std::string& name) { return std::isnan(category_value(name)); }))
    return;
  std::stable_sort(names.begin(), names.end(),
                   [](const std::string& a, const std::string& b) { return category_value(a) < category_value(b); });
}

struct Categories::Index {
  Names names;
  std::unordered_map<std::string_view, int32_t> exact;
  /// Holds no number for a name that several categories fold to.
  std::unordered_map<std::string, std::optional<int32_t>> loose;
  std::optional<std::pair<int32_t, int32_t>> near_duplicates;

  explicit Index(std::vector<std::string> given) : names(std::move(given)) {
    for (int32_t number = 0; number < std::ssize(names); ++number) {
      exact.emplace(names[number], number);
      const auto [entry, is_new] = loose.try_emplace(io::folded(names[number]), number);
      if (is_new) continue;
      if (!near_duplicates) near_duplicates = {entry->second.value_or(0), number};
      entry->second.reset();
    }
  }
};

Categories::Categories() {
  static const auto none = std::make_shared<const Index>(std::vector<std::string>());
  index_ = none;
}

Categories::Categories(std::vector<std::string> names) : Categories() {
  if (!names.empty()) index_ = std::make_shared<const Index>(std::move(names));
}

const Names& Categories::names() const { return index_->names; }

std::optional<int32_t> Categories::find(std::string_view cell) const {
  if (const auto found = index_->exact.find(cell); found != index_->exact.end()) return found->second;
  const std::string name = category_name(cell);
  if (const auto found = index_->exact.find(name); found != index_->exact.end()) return found->second;
  const auto found = index_->loose.find(io::folded(name));
  return found != index_->loose.end() ? found->second : std::nullopt;
}

std::optional<int32_t> Categories::find_typed(std::string_view name) const {
  if (const std::optional<int32_t> found = find(name)) return found;
  const auto has_its_value = [value = category_value(name.substr(name.starts_with('+') ? 1 : 0))](
                                 const std::string& other) { return category_value(other) == value; };
  if (std::count_if(begin(), end(), has_its_value) != 1) return {};
  return static_cast<int32_t>(std::find_if(begin(), end(), has_its_value) - begin());
}

std::optional<std::pair<int32_t, int32_t>> Categories::near_duplicates() const { return index_->near_duplicates; }

}  // namespace lamina::detail
