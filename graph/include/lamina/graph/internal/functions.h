#pragma once

// For lamina's own code outside this library: serving, streams and the counts of operations.

#include "../../../../src/functions/operation_count.h"
#include "../../../../src/functions/rows/frozen_split.h"
#include "../../../../src/functions/serving/serving.h"
#include "../../../../src/functions/serving/streaming.h"
#include "../../../../src/functions/stand_ins.h"
