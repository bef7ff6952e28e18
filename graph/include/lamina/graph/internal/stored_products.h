#pragma once

// For lamina's own code outside this library: products with int8 and 16-bit kernels.

#include "../../../../src/ops/stored_products.h"
