#include "jobs/model_section.h"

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

Config model_section(const Network& model) { return without_specs(model.config().arguments()); }

}  // namespace lamina::detail
