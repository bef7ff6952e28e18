#pragma once

// What `lamina help` prints. All of it follows the registries, so it covers the classes of plugins too.

#include <string>

namespace lamina::detail {

/// The names of all sections and classes.
std::string help_index();
/// The arguments and defaults of each section or class of this name. Refuses an unknown one.
std::string help_on(const std::string& name);
/// A JSON Schema of configs.
std::string config_schema();

}  // namespace lamina::detail
