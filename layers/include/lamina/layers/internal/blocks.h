#pragma once

// For lamina's own code outside this library: the parts from which it builds models that Keras opens.

#include "../../../../src/blocks/encoder_block.h"
#include "../../../../src/keras_ops/keras_ops.h"
