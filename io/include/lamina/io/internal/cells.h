#pragma once

// For lamina's own code outside this library: the numbers and dates in cells.

#include "../../../../src/tables/cells.h"
