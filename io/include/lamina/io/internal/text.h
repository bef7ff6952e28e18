#pragma once

// For lamina's own code outside this library: text and its encodings.

#include "../../../../src/text/text.h"
