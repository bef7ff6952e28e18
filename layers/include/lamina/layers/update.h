#pragma once

#include <lamina/graph/variable.h>

#include <string>

namespace lamina {

enum class UpdateKind : uint8_t {
  conditional,    ///< The update depends on the call's inputs, as a moving mean does.
  unconditional,  ///< The update needs no input, like a counter of calls.
};
std::string to_text(UpdateKind kind);

/// A stateful op that a training call makes.
struct Update {
  /// The path of the layer that made it, from the layer that was asked: "block/bn".
  std::string layer;
  /// The op's name: "assign", "call", "cond", "while", "scan" or "remat", or that of an op with another effect.
  std::string op;
  /// The variables that it writes. A branch, loop or function call is one update, and may write several.
  Variables variables;
  UpdateKind kind;
};
using Updates = std::vector<Update>;

}  // namespace lamina
