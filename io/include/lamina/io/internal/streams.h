#pragma once

// For lamina's own code outside this library: standard streams, and what their first bytes show.

#include "../../../../src/containers/input.h"
#include "../../../../src/containers/standard_streams.h"
#include "../../../../src/pictures/picture_format.h"
