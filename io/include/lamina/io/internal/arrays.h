#pragma once

// For lamina's own code outside this library: files of arrays.

#include "../../../../src/arrays/array_rows.h"
#include "../../../../src/arrays/output_guard.h"
