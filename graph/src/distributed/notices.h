#pragma once

// MPI has no way to tell ranks that one of them will not come to a collective call, so they would wait for ever.

#include <cstdint>
#include <string>

namespace lamina::detail {

/// A rank's message that it takes no further part.
struct Notice {
  enum class Kind : uint8_t { bad_input, failure, exit };
  struct Head {
    Kind kind;
    /// The outermost `together` that it leaves, counted from 1. An exit holds for all later ones too.
    uint64_t session;
    /// So many collective calls of that session are complete for it, and can complete for the others.
    uint64_t settled_calls;
  } head;
  std::string text;
};

/// Opens the channel for notices, which waits for all ranks.
void open_notices();
void send_to_others(const Notice& notice);
/// A notice that shows that this collective call can never complete, or null.
const Notice* notice_against(uint64_t session, uint64_t call);

}  // namespace lamina::detail
