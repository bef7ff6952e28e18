#include "configs/placed.h"

namespace lamina::io {

Config placed(const Config& config, const Location& where) {
  Config copy;
  if (config.is_list()) {
    copy = Config::list();
    for (const Config& item : config.items()) copy.push_back(placed(item, where));
  } else if (config.is_map()) {
    copy = config.family().empty() ? Config::map() : Config::object(config.family(), config.class_name(), {});
    for (const std::string& key : config.keys()) copy.set(key, placed(config.at(key), where));
  } else {
    copy = config;
  }
  copy.set_where(where);
  return copy;
}

}  // namespace lamina::io
