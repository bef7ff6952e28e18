#pragma once

#include <functional>
#include <string>

namespace lamina::detail {

using WarningHandler = std::function<void(const std::string& message)>;
/// Sends the warnings of all threads to `handler`, one at a time. Null sends them to standard error again.
void set_warning_handler(WarningHandler handler);

}  // namespace lamina::detail
