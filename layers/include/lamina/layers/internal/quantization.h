#pragma once

// For lamina's own code outside this library: layers whose kernels can be int8 or bfloat16.

#include "../../../../src/core/quantizable.h"
