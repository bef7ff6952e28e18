#pragma once

// What the built-in families of classes share.

#include <lamina/graph/registry.h>

namespace lamina::detail {

struct NoOptions {
  LAMINA_OPTIONS()
};

/// Checks the options, and gives what a saved model holds of them.
template <Options T>
Config described(const char* family, const char* class_name, const T& options) {
  check_options(options, class_name);
  return Config::object(family, class_name, write_options(options));
}

template <class Class, Options ClassOptions = NoOptions, class Made>
void add_class(Registry<Made>& registry, const char* name, const std::vector<std::string>& aliases = {}) {
  registry.template add<ClassOptions>(name, []([[maybe_unused]] const ClassOptions& options) -> Made {
    if constexpr (std::same_as<ClassOptions, NoOptions>) {
      return Class();
    } else {
      return Class(options);
    }
  });
  for (const std::string& alias : aliases) registry.add_alias(alias, name);
}

}  // namespace lamina::detail
