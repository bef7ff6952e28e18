#pragma once

// For lamina's own code outside this library: words in ASCII.

#include "../../../../src/text/ascii.h"
