#pragma once

// For lamina's own code outside this library: text that comes a few bytes at a time.

#include "../../../../src/text/whole_characters.h"
