#pragma once

// For lamina's own code outside this library: the tokenizers of pretrained models.

#include "../../../../src/tokenizers/tokenizer.h"
