#pragma once

// For lamina's own code outside this library: pictures.

#include "../../../../src/pictures/picture_reader.h"
#include "../../../../src/pictures/resample.h"
#include "../../../../src/pictures/stored_png.h"
