#pragma once

#include <lamina/graph/shape.h>

namespace lamina::test {

/// Shapes leave out the batch axis.
struct LayerCase {
  std::string yaml;
  std::vector<Shape> inputs;
  Shape output;
  int64_t params = 0;
};

/// At least one for each built-in layer.
const std::vector<LayerCase>& layer_cases();

}  // namespace lamina::test
