#pragma once

// The classes that a config can name, from the registries as they are now.

#include <lamina/graph/detail/arguments.h>

namespace lamina::detail {

struct ClassFamily {
  /// "layer"
  std::string noun;
  std::vector<ClassInfo> classes;
};
std::vector<ClassFamily> class_families();

/// Whether a class of this name has this argument, with this value as its default.
bool is_default_argument(const std::vector<ClassFamily>& families, const std::string& class_name,
                         const std::string& name, const Config& value);

}  // namespace lamina::detail
