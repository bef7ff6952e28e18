#pragma once

// For lamina's own code outside this library: the cross-entropy over a large vocabulary.

#include "../../../../src/ops/class_scores.h"
