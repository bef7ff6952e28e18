#include "configs/override.h"

#include <lamina/io/yaml.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "configs/limits.h"
#include "configs/placed.h"

namespace lamina {
namespace {

std::vector<std::string> split_at_dots(std::string_view path) {
  std::vector<std::string> keys(1);
  for (const char c : path) {
    if (c == '.') {
      keys.emplace_back();
    } else {
      keys.back() += c;
    }
  }
  for (const std::string& key : keys) require(!key.empty(), "a key is empty. Write it like fit.epochs=3.");
  require(keys.size() <= io::deepest_nesting, "there are more than {} keys.", io::deepest_nesting);
  return keys;
}

size_t item_index(const std::string& key, size_t size) {
  size_t index = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), index);
  require(error == std::errc() && end == key.data() + key.size() && index < size,
          "'{}' picks no item of a list of {}. Items are counted from 0.", key, size);
  return index;
}

/// `config` with `value` at `keys`.
Config overridden(Config config, std::span<const std::string> keys, const Config& value) {
  if (keys.empty()) return value;
  const std::string& key = keys.front();
  const Location where = config.where();
  if (config.is_list()) {
    std::vector<Config> items = config.items();
    Config& item = items[item_index(key, items.size())];
    item = overridden(item, keys.subspan(1), value);
    return Config::list(std::move(items)).set_where(where);
  }
  if (config.is_text()) {
    const std::string name = config.as_text();
    // Keras's aliases differ from class names only in spelling: `adam` may be continued as `Adam`.
    const auto same_letter = [](char a, char b) { return (a | 0x20) == (b | 0x20); };
    require(std::equal(name.begin(), name.end(), key.begin(), key.end(), same_letter),
            "the config has '{}' there, which has no key '{}'. To set one of its arguments, go on with {}.ARGUMENT.",
            name, key, name);
    config = Config::map({{key, Config().set_where(where)}}).set_where(where);
  }
  require(config.is_map() || config.is_null(), "the config has {} there, which has no key '{}'.", config, key);
  const Config* present = config.find(key);
  config.set(key,
             overridden(present != nullptr ? *present : Config().set_where(value.where()), keys.subspan(1), value));
  return config;
}

}  // namespace

void io::apply_override(Config& config, const std::string& assignment, const std::string& flag) {
  const Location where = {flag + " " + assignment};
  try {
    const size_t equals = assignment.find('=');
    require(equals != std::string::npos, "expected KEY=VALUE, like fit.epochs=3.");
    const Config value = io::placed(parse_yaml(assignment.substr(equals + 1)), where);
    config = overridden(config, split_at_dots(std::string_view(assignment).substr(0, equals)), value);
  } catch (const InputError& error) {
    throw InputError(error.cause(), where);
  }
}

}  // namespace lamina
