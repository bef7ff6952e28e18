#pragma once

// An optimizer's variables in a file, as Keras lays them out.

#include <lamina/io/internal/keras.h>
#include <lamina/training/model.h>

#include "core/base/restoration.h"

namespace lamina::detail {

/// The optimizer's variables that belong to no weight.
Variables own_variables(const Optimizer& optimizer);

/// Before its first step an optimizer has no slots in Keras's files, unless `always_slots` asks for them.
void write_optimizer_state(io::Weights& file, const Optimizer& optimizer, const Variables& weights, bool always_slots);

bool has_optimizer_state(const io::Weights& file);

/// Whether the file's state fits. It does not, for one, if other layers were frozen when it was made. Where only one of
/// the two scales its loss, the inner optimizer's state is still taken.
bool add_optimizer_state(Restoration& restoration, const Optimizer& optimizer, const Variables& weights,
                         const io::Weights& file);

/// The same for the state of Keras 2's optimizers, whose slots are for `weights` in that order.
bool add_keras2_optimizer_state(Restoration& restoration, const Optimizer& optimizer, const Variables& weights,
                                const io::Keras2Optimizer& saved);

/// Keras's settings name the optimizer as it was before `compile` wrapped it, so only its state tells whether it did.
CompileOptions with_saved_loss_scaling(CompileOptions options, const io::Weights& file);

}  // namespace lamina::detail
