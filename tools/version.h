#pragma once

#include <string>

namespace lamina::program {

/// The version, and a line for each backend: what it would run on, or why it cannot.
std::string version_report();

}  // namespace lamina::program
