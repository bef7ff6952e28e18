#pragma once

// Each rank has its own carried state, such as a stateful RNN's. A checkpoint's layers hold only the first rank's.

#include <lamina/io/internal/keras.h>
#include <lamina/layers/layer.h>

#include "core/base/restoration.h"

namespace lamina::detail {

/// In the order in which checkpoints number it.
Variables carried_state_of(const std::vector<Layer>& layers);

/// All ranks call it. It adds the others' state to the first one's `checkpoint`.
void gather_carried_state(const std::vector<Layer>& layers, io::ModelFile& checkpoint);
/// A rank that the checkpoint does not know keeps the first one's.
void add_own_carried_state(const std::vector<Layer>& layers, const io::ModelFile& checkpoint, Restoration& restoration);

}  // namespace lamina::detail
