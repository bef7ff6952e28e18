#pragma once

// For lamina's own code outside this library: TensorBoard's files.

#include "../../../../src/events/event_file.h"
