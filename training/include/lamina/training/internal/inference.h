#pragma once

// For lamina's own code outside this library: reading a model for inference.

#include "../../../../src/run/saving/inference.h"
