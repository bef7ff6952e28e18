#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace lamina::detail {

/// One spelling for what programs write in several: "2" for "2.0", and composed accents.
std::string category_name(std::string_view cell);
/// By their values if all are numbers, and else by their bytes.
void sort_categories(std::vector<std::string>& names);

/// Finds a category by its name, or else by one that differs only in case and spaces, if just one does.
class CategoryIndex {
 public:
  explicit CategoryIndex(const std::vector<std::string>& names);
  std::optional<int32_t> find(const std::string& name) const;
  /// Two names that differ only in case and spaces, by their numbers.
  const std::optional<std::pair<int32_t, int32_t>>& twins() const { return twins_; }

 private:
  std::unordered_map<std::string, int32_t> exact_;
  std::unordered_map<std::string, std::optional<int32_t>> loose_;
  std::optional<std::pair<int32_t, int32_t>> twins_;
};

}  // namespace lamina::detail
