#pragma once

// For lamina's own code outside this library: models as graphs of calls.

#include "../../../../src/core/model_entries.h"
#include "../../../../src/network/cloning.h"
#include "../../../../src/network/target_scale.h"
#include "../../../../src/network/tokenizers.h"
