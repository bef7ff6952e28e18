#pragma once

// For lamina's own code outside this library: pictures.

#include "../../../../src/pictures/picture_reader.h"
#include "../../../../src/pictures/resample.h"
