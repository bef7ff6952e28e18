#pragma once

#include <cstdint>
#include <functional>

namespace lamina::detail {

/// Calls `work` for 0 to `count` - 1 on lamina's threads. Of several errors, it throws that of the lowest number.
void for_each_in_parallel(int64_t count, const std::function<void(int64_t)>& work);

}  // namespace lamina::detail
