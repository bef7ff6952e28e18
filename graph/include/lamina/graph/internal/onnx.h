#pragma once

// For lamina's own code outside this library: writing a graph as an ONNX file.

#include "../../../../src/onnx/onnx_file.h"
