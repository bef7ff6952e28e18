#pragma once

// For lamina's own code outside this library: files that are written in pieces.

#include "../../../../src/containers/output.h"
