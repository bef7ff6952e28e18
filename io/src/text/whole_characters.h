#pragma once

#include <string>

namespace lamina::io {

/// Takes all of `bytes` but a last character that is still unfinished. What is not UTF-8 becomes U+FFFD.
std::string take_whole_characters(std::string& bytes);

}  // namespace lamina::io
