#pragma once

// For lamina's own code outside this library: profiles and fallbacks.

#include "../../../../src/compiler/fallbacks.h"
#include "../../../../src/compiler/profile.h"
