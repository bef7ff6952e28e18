#pragma once

#include <lamina/graph/concrete_function.h>

#include <string>

namespace lamina {

/// Writes `function.config()` as JSON.
void save_function(const std::string& path, const ConcreteFunction& function);
ConcreteFunction load_function(const std::string& path);

}  // namespace lamina
