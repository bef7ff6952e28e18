#pragma once

// The safetensors format: the length of a JSON header in 8 bytes, that header, and the tensors' bytes.

#include <lamina/graph/tensor.h>

#include <cstdint>
#include <map>
#include <string>

#include "containers/byte_range.h"
#include "containers/output.h"

namespace lamina::io {

class SafetensorsFile {
 public:
  struct Entry {
    std::string dtype;
    Shape shape;
    /// From the start of the file.
    uint64_t begin = 0, end = 0;
  };

  /// Reads and checks the header. `origin` stands for the file's name in errors.
  SafetensorsFile(ByteRange bytes, std::string origin);

  const std::map<std::string, Entry>& entries() const { return entries_; }
  /// `name` must be among the entries.
  Tensor read(const std::string& name) const;

 private:
  void read_header();

  ByteRange bytes_;
  std::string origin_;
  std::map<std::string, Entry> entries_;
};

/// Writes each tensor as F32. The caller commits the file.
void write_safetensors(AtomicFile& file, const std::map<std::string, Tensor>& tensors);

}  // namespace lamina::io
