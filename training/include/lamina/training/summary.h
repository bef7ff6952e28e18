#pragma once

#include <lamina/layers/network.h>

namespace lamina {

class Model;

/// A table of the layers with their shapes and parameter counts, and the writes of a training step.
std::string summary(const Network& model);
/// The summary as one JSON object.
std::string summary_json(const Network& model);
/// A model's summary also says how each column of its table is encoded, and how the run that trained it ended.
std::string summary(const Model& model);
std::string summary_json(const Model& model);
/// The model's graph as an SVG file's text, with its updates marked.
std::string summary_svg(const Network& model);

}  // namespace lamina
