#pragma once

// The values that a config's keys take, in words and in JSON Schema.

#include <lamina/graph/detail/arguments.h>

namespace lamina::detail {

struct ValueType {
  std::string words;
  /// The schemas of which a value must fit one. Without any, all values do.
  std::vector<Config> forms = {};

  /// Reads `yaml` as a list of forms, in which a bare name stands for that definition of the schema.
  static ValueType from(std::string words, const std::string& yaml);
  Config schema() const;
};

struct Key {
  std::string name;
  ValueType type;
  /// One sentence on what the key does. A plugin's option may lack it.
  std::string description = {};
  Config default_value = {};
  bool is_required = false;
};
using Keys = std::vector<Key>;

/// Whether leaving the key out gives a value other than null, an empty text or an empty list.
bool has_default(const Key& key);
Keys keys_of(const ArgumentList& arguments);

Config reference_to(const std::string& definition);
/// The schema of a map with these keys and no others. Null stands for an empty one.
Config map_schema(const Keys& keys);
bool has_required(const Keys& keys);

}  // namespace lamina::detail
