#pragma once

#include <lamina/graph/tensor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "published_files.h"

namespace lamina::io {

class SafetensorsFile;

/// The tensors of model.safetensors, or of the shards that model.safetensors.index.json lists. Only headers are held.
class PublishedWeights {
 public:
  /// Refuses a model without safetensors, and says what it has in their place. `folder`, such as "2_Dense/", names a
  /// module that has one file of its own.
  explicit PublishedWeights(const PublishedFiles& files, const std::string& folder = "");

  /// Sorted.
  std::vector<std::string> names() const;
  bool has(const std::string& name) const { return files_.contains(name); }
  /// These two refuse a name that `has` denies.
  const Shape& shape(const std::string& name) const;
  /// BF16 as it is, other floats as float32, and integers and bools as `load_array` gives them.
  Tensor read(const std::string& name) const;

 private:
  const SafetensorsFile& file_with(const std::string& name) const;

  std::string source_;
  std::map<std::string, std::shared_ptr<const SafetensorsFile>> files_;
};

}  // namespace lamina::io
