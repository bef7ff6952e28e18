#pragma once

#include <lamina/graph/tensor.h>

#include <optional>
#include <string>

namespace lamina {

/// Reads `file.npy`, `file.npz:key`, `file.h5:/dataset` or an IDX file, gzipped or not. Any numeric type is converted
/// to `dtype`; a value that an integer or bool `dtype` cannot hold exactly is refused, with its row. Without `dtype`,
/// floats become float32, bool stays, and integers become int32, or int64 where their type needs it.
Tensor load_array(const std::string& source, std::optional<DType> dtype = {});

/// Writes `.npy` (one array), `.csv` (a header, and a row a sample), or `.h5` with the datasets `output_0`, `output_1`,
/// …
void save_arrays(const std::string& path, const TensorList& arrays);

}  // namespace lamina
