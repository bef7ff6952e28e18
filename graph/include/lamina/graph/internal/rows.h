#pragma once

// For lamina's own code outside this library: whether rows may share a batch.

#include "../../../../src/functions/rows/independent_rows.h"
