#pragma once

// For lamina's own code outside this library: what a server needs to read requests.

#include "../../../../src/configs/base64.h"
#include "../../../../src/configs/json_tree.h"
#include "../../../../src/pictures/pixel_limit.h"
