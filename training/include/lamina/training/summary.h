#pragma once

#include <lamina/layers/network.h>

namespace lamina {

/// A table of the layers with their shapes and parameter counts, and the writes of a training step.
std::string summary(const Network& model);
/// The summary as one JSON object.
std::string summary_json(const Network& model);
/// The model's graph as an SVG file's text, with its updates marked.
std::string summary_svg(const Network& model);

}  // namespace lamina
