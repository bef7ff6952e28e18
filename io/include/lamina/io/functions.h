#pragma once

#include <lamina/graph/concrete_function.h>

#include <filesystem>

namespace lamina {

/// Writes `function.config()` as JSON.
void save_function(const std::filesystem::path& path, const ConcreteFunction& function);
ConcreteFunction load_function(const std::filesystem::path& path);

}  // namespace lamina
