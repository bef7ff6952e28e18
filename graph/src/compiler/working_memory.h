#pragma once

namespace lamina::detail {

/// Frees the arena that this thread keeps for its next plan on the host.
void release_working_memory();

}  // namespace lamina::detail
