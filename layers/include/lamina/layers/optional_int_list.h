#pragma once

#include <lamina/graph/ops.h>
#include <lamina/graph/options.h>

namespace lamina {

/// One integer, several, or none, which a config writes as null.
struct OptionalIntList : IntList {
  using IntList::IntList;

  static OptionalIntList from_config(const Config& config) {
    Ints values;
    if (!config.is_null()) read_value(config, values);
    return {std::move(values)};
  }
  Config config() const { return empty() ? Config() : write_value(static_cast<const Ints&>(*this)); }
};

}  // namespace lamina
