#pragma once

#include <string>

namespace lamina::io {

struct Source {
  std::string file;
  /// The name of an array in an npz or HDF5 file.
  std::string key = {};
};

/// The parts of `file:key`.
Source split(const std::string& source);

}  // namespace lamina::io
