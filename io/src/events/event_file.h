#pragma once

#include <lamina/graph/config.h>

#include <filesystem>
#include <span>
#include <string>

#include "../keras/config/layer_classes.h"

namespace lamina::io {

/// A file of TensorBoard's events. It grows by whole records, so that TensorBoard can follow it.
class EventFile {
 public:
  /// Goes on after the first `kept_bytes` of the file, or starts it. Nothing is written yet.
  explicit EventFile(std::filesystem::path path, uint64_t kept_bytes = 0);

  void add_scalar(const std::string& tag, int64_t step, float value);
  /// Adds a histogram of the values that are finite.
  void add_histogram(const std::string& tag, int64_t step, std::span<const float> values);
  /// For the tab "Graphs". `architecture` is as in a ModelFile.
  void add_keras_model(const Config& architecture, LayerClasses classes);

  /// Writes what was added, and makes the folders that this needs.
  void flush();
  /// Those that were kept or flushed.
  uint64_t bytes() const { return bytes_; }

 private:
  void add_summary(const std::string& value, int64_t step);

  std::filesystem::path path_;
  uint64_t bytes_;
  std::string pending_;
};

}  // namespace lamina::io
