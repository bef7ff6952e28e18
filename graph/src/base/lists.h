#pragma once

// Cutting and joining the flat lists that bodies take and give.

#include <algorithm>
#include <cstdint>
#include <vector>

namespace lamina::detail {

/// A flag for each item of some list.
using Mask = std::vector<bool>;
using Positions = std::vector<int64_t>;

template <class Item>
std::vector<Item> part(const std::vector<Item>& items, size_t first, size_t count = SIZE_MAX) {
  const auto begin = items.begin() + static_cast<std::ptrdiff_t>(first);
  return {begin, begin + static_cast<std::ptrdiff_t>(std::min(count, items.size() - first))};
}

template <class Item, class... More>
std::vector<Item> joined(std::vector<Item> items, const More&... more) {
  (items.insert(items.end(), more.begin(), more.end()), ...);
  return items;
}

inline bool any(const Mask& mask) { return std::find(mask.begin(), mask.end(), true) != mask.end(); }

/// Where `mask` is set, from `first` up to `end`.
inline Positions positions_of(const Mask& mask, size_t first = 0, size_t end = SIZE_MAX) {
  Positions positions;
  for (size_t i = first; i < std::min(end, mask.size()); ++i) {
    if (mask[i]) positions.push_back(static_cast<int64_t>(i));
  }
  return positions;
}

template <class Item>
std::vector<Item> picked(const std::vector<Item>& items, const Positions& positions) {
  std::vector<Item> chosen;
  chosen.reserve(positions.size());
  for (const int64_t position : positions) chosen.push_back(items.at(position));
  return chosen;
}

/// Undoes `picked`: `items`, with the first of `chosen` at `positions`.
template <class Item>
std::vector<Item> placed(std::vector<Item> items, const Positions& positions, const std::vector<Item>& chosen) {
  for (size_t i = 0; i < positions.size(); ++i) items.at(positions[i]) = chosen.at(i);
  return items;
}

}  // namespace lamina::detail
