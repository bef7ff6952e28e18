#pragma once

// For lamina's own code outside this library: the cpu backend.

#include "../../../../src/backends/cpu/runtime/planned_threads.h"
#include "../../../../src/backends/cpu/runtime/share_out.h"
#include "../../../../src/backends/cpu/simd/instruction_set.h"
