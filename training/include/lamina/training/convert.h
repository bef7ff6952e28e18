#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lamina {

struct ConvertOptions {
  /// Replaces a file that is there, unless it is one to read.
  bool force = false;
  /// "int8" or "int8_weights", as for `Layer::quantize`. It implies `inference`.
  std::string quantize = {};
  /// Leaves the optimizer's state out.
  bool inference = false;
  /// With `quantize`, the data on which the outputs before and after are compared, as for `predict_file`.
  std::vector<std::string> x = {};
};

/// How far quantizing has moved one of a model's outputs.
struct OutputChange {
  std::string name;
  int64_t rows = 0;
  /// Of the absolute differences.
  double largest_difference = 0, mean_difference = 0;
  /// The least cosine between a row before and after, where a row has several numbers.
  std::optional<double> least_cosine = {};
  /// The share of a classifier's labels that have changed.
  std::optional<double> changed_labels = {};
};

/// What `quantize` has done. It is empty without that option.
struct Conversion {
  int quantized_layers = 0;
  /// The layers that could be quantized, but are in floats: their results would suffer, or the file has no such form.
  std::vector<std::string> float_layers = {};
  /// The sizes of the model's weights, and that of the file that was written.
  int64_t bytes_before = 0, bytes_after = 0, file_bytes = 0;
  /// With `x`, one for each output.
  std::vector<OutputChange> outputs = {};
};

/// Reads a config or a model file, loads the weights of the file `weights` if one is named, and writes what the name
/// of `to` asks for: `.keras`, `.weights.h5`, `.onnx`, `.yaml` for the architecture and the compile settings, or
/// `FOLDER/` for a pretrained model in the hub's layout.
Conversion convert(const std::string& from, const std::string& to, const std::string& weights = "",
                   const ConvertOptions& options = {});

}  // namespace lamina
