#pragma once

#include <lamina/layers/network.h>

namespace lamina::detail {

/// For weights that were trained with Theano: refuses a layer whose `same` padding lay elsewhere there.
void refuse_theano_padding(const Network& model);

}  // namespace lamina::detail
