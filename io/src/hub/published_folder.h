#pragma once

#include <lamina/graph/tensor.h>

#include <filesystem>
#include <map>
#include <string>

namespace lamina::io {

/// A model as it goes into a folder in the hub's layout.
struct PublishedContents {
  /// For model.safetensors, as float32.
  std::map<std::string, Tensor> weights;
  /// config.json and the others, by names such as `1_Pooling/config.json`.
  std::map<std::string, std::string> files;
  /// Further safetensors files, by names such as `2_Dense/model.safetensors`.
  std::map<std::string, std::map<std::string, Tensor>> other_weights = {};
};

/// Whether `convert` takes this output for a folder: its name ends in `/`, or it is one.
bool names_a_folder(const std::filesystem::path& path);
/// Refuses, before any work is spent, a place where no folder can be written, and without `force` one that holds
/// anything.
void check_published_folder(const std::filesystem::path& folder, bool force);
/// Nothing gets its name until all is written. With `force`, the files of an earlier model go, and all others stay.
void write_published_folder(const std::filesystem::path& folder, const PublishedContents& contents, bool force);

}  // namespace lamina::io
