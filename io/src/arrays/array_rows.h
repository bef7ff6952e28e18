#pragma once

#include <lamina/graph/tensor.h>

#include <memory>
#include <optional>
#include <span>
#include <string>

namespace lamina::io {

/// An array that stays on the disk. Any thread may read it.
class ArrayRows {
 public:
  virtual ~ArrayRows() = default;

  virtual const Shape& shape() const = 0;
  virtual Tensor read(std::span<const int64_t> rows) const = 0;
};

/// LAMINA_STREAM_ABOVE_MIB in bytes, if it is set.
std::optional<uint64_t> chosen_largest_loaded();

/// Null unless `source` is a sound array that is better not loaded whole; `load_array` then loads or refuses it.
/// The values are those of `load_array`, but in place of an integer or bool `dtype` comes a type that holds them all.
std::shared_ptr<const ArrayRows> stream_if_large(const std::string& source, std::optional<DType> dtype);

}  // namespace lamina::io
