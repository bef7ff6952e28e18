#pragma once

#include <lamina/io/internal/keras.h>
#include <lamina/layers/network.h>

namespace lamina::detail {

/// A finished run's checkpoint holds the weights of the last step, from which more epochs go on, and beside them those
/// that EarlyStopping or a moving average has put into the saved model. This gives the file with the latter.
/// `own_model` has the file's architecture; without it, that is built where it is needed.
io::ModelFile with_final_weights(io::ModelFile file, const Network* own_model);

}  // namespace lamina::detail
