#pragma once

#include <cstdint>

namespace lamina::detail {

void share_out(int64_t count, int64_t item_cycles, const void* body, void (*call)(const void*, int64_t, int64_t));

/// For work outside kernels: calls `body(first, count)` for runs of the items, on the kernels' threads if it is enough.
template <class Body>
void share_out(int64_t count, int64_t item_cycles, const Body& body) {
  share_out(count, item_cycles, &body, [](const void* erased, int64_t first, int64_t length) {
    (*static_cast<const Body*>(erased))(first, length);
  });
}

}  // namespace lamina::detail
