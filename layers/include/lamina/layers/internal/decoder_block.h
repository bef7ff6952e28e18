#pragma once

// For lamina's own code outside this library: the parts of a language model.

#include "../../../../src/blocks/decoder_block.h"
