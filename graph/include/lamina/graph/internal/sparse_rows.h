#pragma once

// For lamina's own code outside this library: rows that are given as values and slots.

#include "../../../../src/ops/sparse_rows.h"
