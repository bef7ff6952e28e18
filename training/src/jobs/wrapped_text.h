#pragma once

#include <string>

namespace lamina::detail {

/// `start`, then the words of `text`, on as many lines of 80 columns as they need. Later lines begin with `indent`.
std::string wrapped(const std::string& start, const std::string& text, const std::string& indent);
/// The same, with later lines indented to the width of `start`.
std::string wrapped(const std::string& start, const std::string& text);

}  // namespace lamina::detail
