#pragma once

#include <string>

namespace lamina {

struct ConvertOptions {
  /// Replaces a file that is there, unless it is one to read.
  bool force = false;
};

/// Reads a config or a model file, loads the weights of the file `weights` if one is named, and writes what the name
/// of `to` asks for: `.keras`, `.weights.h5`, `.yaml` for the architecture and the compile settings, or `FOLDER/`
/// for a pretrained model in the hub's layout.
void convert(const std::string& from, const std::string& to, const std::string& weights = "",
             const ConvertOptions& options = {});

}  // namespace lamina
