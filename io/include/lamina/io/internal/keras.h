#pragma once

// For lamina's own code outside this library: model files.

#include "../../../../src/keras/config/layer_classes.h"
#include "../../../../src/keras/config/model_file.h"
