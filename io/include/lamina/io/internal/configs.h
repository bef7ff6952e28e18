#pragma once

// For lamina's own code outside this library: JSON, YAML and overrides.

#include "../../../../src/configs/json.h"
#include "../../../../src/configs/override.h"
#include "../../../../src/configs/yaml_file.h"
