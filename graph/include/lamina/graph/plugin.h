#pragma once

#include <string>

/// A plugin is a shared library that defines this function, in which it adds its layers, ops and kernels to the
/// registries. It is compiled against lamina's headers, and takes lamina's code from the program that loads it.
extern "C" void lamina_register_plugin();

namespace lamina {

/// Loads a plugin and runs its `lamina_register_plugin`, once however often it is named.
void load_plugin(const std::string& path);

}  // namespace lamina
