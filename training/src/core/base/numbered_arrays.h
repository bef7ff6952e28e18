#pragma once

// A list of tensors among a checkpoint's arrays, as LIST/0, LIST/1, …

#include <lamina/io/internal/keras.h>

namespace lamina::detail {

/// `values` are tensors or variables.
template <class Values>
void add_numbered(io::ModelFile& file, const std::string& list, const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) file.extra_arrays[format_text("{}/{}", list, i)] = values[i];
}

/// Empty if the file has no such list.
inline Tensors numbered_in(const io::ModelFile& file, const std::string& list) {
  Tensors values;
  while (true) {
    const auto next = file.extra_arrays.find(format_text("{}/{}", list, values.size()));
    if (next == file.extra_arrays.end()) return values;
    values.push_back(next->second);
  }
}

}  // namespace lamina::detail
