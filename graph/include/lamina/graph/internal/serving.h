#pragma once

// For lamina's own code outside this library: frozen graphs and streams.

#include "../../../../src/functions/serving/serving.h"
#include "../../../../src/functions/serving/streaming.h"
