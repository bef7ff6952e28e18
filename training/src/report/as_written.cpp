#include "report/as_written.h"

#include <cfloat>
#include <charconv>
#include <cmath>

namespace lamina::detail {
namespace {

/// The shapes of each call follow from the rest.
Config without_specs(Config config) {
  if (config.is_list()) {
    Config list = Config::list();
    for (const Config& item : config.items()) list.push_back(without_specs(item));
    return list;
  }
  if (!config.is_map()) return config;
  if (const Config* specs = config.find("specs"); specs != nullptr && specs->is_list()) config.take("specs");
  for (const std::string& key : config.keys()) *config.find(key) = without_specs(std::move(*config.find(key)));
  return config;
}

}  // namespace

Config as_written(const Config& config) {
  if (config.is_list()) {
    Config list = Config::list();
    for (const Config& item : config.items()) list.push_back(as_written(item));
    return list;
  }
  if (config.is_map()) {
    Config map = Config::map();
    for (const std::string& key : config.keys()) map.set(key, as_written(config.at(key)));
    return map;
  }
  if (config.kind() != Config::Kind::real) return config;
  double number = config.as_real();
  if (std::abs(number) <= FLT_MAX && static_cast<float>(number) == number) {
    const std::string digits = to_text(static_cast<float>(number));
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
  }
  return number;
}

Config model_section(const Network& model) { return without_specs(model.config().arguments()); }

}  // namespace lamina::detail
