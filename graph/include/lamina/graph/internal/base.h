#pragma once

// For lamina's own code outside this library: the machine, defaults, and what families of classes share.

#include "../../../../src/base/classes.h"
#include "../../../../src/base/first_defaults.h"
#include "../../../../src/base/follower.h"
#include "../../../../src/base/half.h"
#include "../../../../src/base/machine.h"
#include "../../../../src/base/recent_list.h"
#include "../../../../src/base/storage_types.h"
#include "../../../../src/base/warning_handler.h"
