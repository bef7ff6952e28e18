#pragma once

// For lamina's own code outside this library: weights that are held in bfloat16.

#include "../../../../src/ir/narrow_storage.h"
