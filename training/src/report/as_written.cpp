#include "report/as_written.h"

#include <cfloat>
#include <charconv>
#include <cmath>

namespace lamina::detail {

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

}  // namespace lamina::detail
