#pragma once

// Compiled kernels, kept between runs. It is only a help: whatever goes wrong with it, the kernels are compiled anew.

#include <optional>
#include <string>

namespace lamina::cuda {

/// `key` is all that the result depends on.
std::optional<std::string> find_on_disk(const std::string& key);
void keep_on_disk(const std::string& key, const std::string& result);

}  // namespace lamina::cuda
