#pragma once

// For lamina's own code outside this library: encoded data.

#include "../../../../src/data/encoded_arrays.h"
#include "../../../../src/data/shared_reading.h"
