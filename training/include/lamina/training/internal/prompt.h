#pragma once

// For lamina's own code outside this library: the prompt of `lamina generate`.

#include <string>

namespace lamina::detail {

/// Standard input to its end, in UTF-8 and with LF for line ends. A chat's form needs its last line break, so that
/// stays.
std::string prompt_from_standard_input();

}  // namespace lamina::detail
