#pragma once

// For lamina's own code outside this library: profiles.

#include "../../../../src/report/profile_report.h"
