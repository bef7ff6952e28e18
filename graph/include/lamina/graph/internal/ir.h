#pragma once

// For lamina's own code outside this library: graphs, traces, storage, the tracker and the codec.

#include "../../../../src/ir/codec.h"
#include "../../../../src/ir/context.h"
#include "../../../../src/ir/dependence.h"
#include "../../../../src/ir/derivation.h"
#include "../../../../src/ir/graph.h"
#include "../../../../src/ir/late_value.h"
#include "../../../../src/ir/placeholders.h"
#include "../../../../src/ir/replay.h"
#include "../../../../src/ir/state_ops.h"
#include "../../../../src/ir/storage.h"
#include "../../../../src/ir/symbolic_graph.h"
#include "../../../../src/ir/trace.h"
#include "../../../../src/ir/weight_path.h"
