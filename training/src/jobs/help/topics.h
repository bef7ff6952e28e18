#pragma once

// All that a config can hold, by name: its sections, and the classes of each family.

#include "jobs/help/value_types.h"

namespace lamina::detail {

struct Topic {
  std::string name;
  std::vector<std::string> aliases = {};
  /// Unset for a class whose factory reads its arguments by itself.
  std::optional<Keys> keys = {};
};

struct TopicGroup {
  /// "section", "entry", or the noun of a family.
  std::string noun;
  std::vector<Topic> topics;
};
std::vector<TopicGroup> config_topics();

/// What each item of a model's `layers` takes besides the arguments of its class.
Keys entry_keys();

}  // namespace lamina::detail
