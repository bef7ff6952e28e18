#pragma once

#include <lamina/graph/error.h>

#include <map>

#include "containers/byte_range.h"
#include "hdf5/hdf5_file.h"

namespace lamina::io {

/// The arrays that stay in their files, by the placeholders that stand for them.
class DeferredArrays {
 public:
  /// Returns the file's number.
  size_t add_file(const ByteRange& bytes);
  Tensor add(size_t file, const std::string& dataset, const Spec& spec);
  bool empty() const { return arrays_.empty(); }

  /// Puts the values in the place of each placeholder. Refuses a file that has been overwritten in the meantime.
  Tensors read(Tensors values) const;

 private:
  struct Place {
    /// Keeps the key's address from being used again.
    Tensor placeholder;
    size_t file;
    std::string dataset;
  };

  std::vector<ByteRange> files_;
  std::map<const void*, Place> arrays_;
};

/// The variables in one HDF5 file of a model.
class VariableReader : public Hdf5Reader {
 public:
  /// Without `deferred`, everything is read at once.
  explicit VariableReader(const ByteRange& bytes, DeferredArrays* deferred = nullptr);

  /// In its own type where a tensor has it, but float16 and uint8 are widened.
  Tensor read_variable(const std::string& dataset) const;
  /// Like `read_variable`, for an array that only training needs. It may give a placeholder.
  Tensor read_training_state(const std::string& dataset) const;

 private:
  bool is_bfloat16(const std::string& dataset) const;
  DType float_type(const std::string& dataset) const;

  ByteRange bytes_;
  DeferredArrays* deferred_;
  mutable std::optional<size_t> number_;
};

/// Runs `read`, and names the dataset in its errors.
template <class Read>
auto in_dataset(const std::string& dataset, Read&& read) {
  try {
    return read();
  } catch (Error& error) {
    error.add_context("/" + dataset + ": ");
    throw;
  }
}

}  // namespace lamina::io
