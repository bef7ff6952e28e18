#pragma once

namespace lamina::detail {

/// Whether this thread leaves warnings, progress and files to another process, which has the same.
bool is_follower();
void set_follower(bool follows);

}  // namespace lamina::detail
