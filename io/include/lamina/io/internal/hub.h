#pragma once

// For lamina's own code outside this library: models in the layout of the Hugging Face hub.

#include "../../../../src/hub/published_files.h"
#include "../../../../src/hub/published_folder.h"
#include "../../../../src/hub/published_weights.h"
