#pragma once

#include <string>
#include <string_view>

namespace lamina::io {

/// Takes the usual alphabet and that for URLs, with or without padding and line breaks. Refuses any other text.
std::string decode_base64(std::string_view text);

}  // namespace lamina::io
