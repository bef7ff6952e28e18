#pragma once

#include <string>

namespace lamina::cuda {

/// Warns that `library` has no plan for `work`, so that lamina's slower kernel runs. `work` names the op and its
/// shapes, and `status` is the library's last answer. Each work is named once in a process.
void warn_of_decline(const char* library, const std::string& work, const std::string& status);

}  // namespace lamina::cuda
