#pragma once

// For lamina's own code outside this library: ops that users do not call.

#include "../../../../src/ops/attention.h"
#include "../../../../src/ops/composites.h"
#include "../../../../src/ops/elementwise_facts.h"
#include "../../../../src/ops/hash_bucket.h"
#include "../../../../src/ops/keras_call.h"
#include "../../../../src/ops/optimizer_steps.h"
#include "../../../../src/ops/picture_ops.h"
#include "../../../../src/ops/recurrence.h"
