#pragma once

// For lamina's own code outside this library: frozen parts, stand-ins and the counts of operations.

#include "../../../../src/functions/operation_count.h"
#include "../../../../src/functions/rows/frozen_split.h"
#include "../../../../src/functions/stand_ins.h"
