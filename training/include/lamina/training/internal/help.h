#pragma once

// For lamina's own code outside this library: `lamina help` and the schema.

#include "../../../../src/jobs/help/help.h"
