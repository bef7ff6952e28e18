#pragma once

#include <lamina/graph/config.h>

#include <optional>
#include <string>
#include <vector>

namespace lamina {

/// A setting for a model's outputs: nothing, one value, a list (whose items may be lists), or values by output name.
template <class Value>
struct PerOutput {
  PerOutput() = default;
  template <class One>
  requires(!std::same_as<One, PerOutput> && std::convertible_to<const One&, Value>) PerOutput(const One& one)
      : value(Value(one)) {}
  PerOutput(std::initializer_list<PerOutput> list) : items(list) {}
  static PerOutput by_name(const std::vector<std::pair<std::string, PerOutput>>& entries) {
    PerOutput all;
    for (const auto& [name, item] : entries) {
      all.names.push_back(name);
      all.items.push_back(item);
    }
    return all;
  }

  std::optional<Value> value;
  std::vector<PerOutput> items;
  /// The outputs' names: none, or one for each item.
  std::vector<std::string> names;
  Location where;
};

}  // namespace lamina
