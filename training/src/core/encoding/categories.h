#pragma once

#include <lamina/training/sources.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::detail {

/// A column with more different values than this has many.
inline constexpr size_t few_categories = 20;

/// float32 tells apart the whole numbers up to this one.
inline constexpr int64_t most_float32_ids = int64_t{1} << 24;

/// One spelling for what programs write in several: "2" for "2.0", and composed accents.
std::string category_name(std::string_view cell);
/// By their values if all are numbers, and else by their bytes.
void sort_categories(std::vector<std::string>& names);

/// A column's categories in the order of their numbers, with an index. Copies share both, and so cost nothing.
class Categories {
 public:
  Categories();
  Categories(std::vector<std::string> names);
  static Categories from_config(const Config& config) { return {Names::from_config(config)}; }
  Config config() const { return names().config(); }

  const Names& names() const;
  size_t size() const { return names().size(); }
  bool empty() const { return names().empty(); }
  const std::string& operator[](size_t number) const { return names()[number]; }
  auto begin() const { return names().begin(); }
  auto end() const { return names().end(); }

  /// The category of a cell: that of its name, or else the only one that differs from it just in case and spaces.
  std::optional<int32_t> find(std::string_view cell) const;
  /// Like `find`, for a name in a config, which may also be the only number of that value: 1.50 for 1.5.
  std::optional<int32_t> find_typed(std::string_view name) const;
  /// Two names that differ only in case and spaces, by their numbers.
  std::optional<std::pair<int32_t, int32_t>> near_duplicates() const;

 private:
  struct Index;
  std::shared_ptr<const Index> index_;
};

}  // namespace lamina::detail
