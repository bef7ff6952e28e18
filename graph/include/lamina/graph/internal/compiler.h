#pragma once

// For lamina's own code outside this library: profiles, fallbacks and working memory.

#include "../../../../src/compiler/fallbacks.h"
#include "../../../../src/compiler/profile.h"
#include "../../../../src/compiler/working_memory.h"
