#pragma once

// For lamina's own code outside this library: what a layer holds.

#include "../../../../src/core/adaptation.h"
#include "../../../../src/core/heritage.h"
#include "../../../../src/core/inspect.h"
#include "../../../../src/core/layer_precision.h"
#include "../../../../src/core/lookup_state.h"
#include "../../../../src/core/lora.h"
