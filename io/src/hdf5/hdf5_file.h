#pragma once

// A reader or writer holds the process's HDF5 lock for as long as it lives. Paths in a file have no leading slash.

#include <lamina/graph/tensor.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "containers/byte_range.h"
#include "containers/file_image.h"
#include "hdf5/stored_rows.h"

namespace lamina::io {

class Hdf5Reader {
 public:
  /// Whether links and storage may lead to other files. A user's data may; a model from anywhere may not.
  enum class Reach : uint8_t { this_file, other_files };

  Hdf5Reader(const std::filesystem::path& path, Reach reach);
  /// It never reaches other files.
  explicit Hdf5Reader(ByteRange bytes);
  ~Hdf5Reader();

  enum class Kind : uint8_t { group, dataset, other };
  /// `other` when there is nothing.
  Kind kind_of(const std::string& path) const;
  /// The paths of everything in the file; a group comes before its members.
  std::vector<std::string> paths() const;

  ElementType element_type(const std::string& dataset) const;
  Shape shape_of(const std::string& dataset) const;
  /// Converts as `load_array` does.
  Tensor read_array(const std::string& dataset, std::optional<DType> dtype) const;
  /// They outlive the reader. Refuses a dataset without rows.
  StoredRows stored_rows(const std::string& dataset) const;
  std::string read_text(const std::string& dataset) const;
  /// Reads a dataset of single bytes, or of an opaque type.
  std::string read_bytes(const std::string& dataset) const;

  bool has_attributes(const std::string& path) const;
  bool has_attribute(const std::string& path, const std::string& name) const;
  /// Empty when it is absent or not one string.
  std::string text_attribute(const std::string& path, const std::string& name) const;
  /// Refuses anything but strings, or an empty list of any type.
  std::vector<std::string> text_list_attribute(const std::string& path, const std::string& name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Builds a file's image, which shares the large arrays: HDF5 cannot recover from a failed write to disk. Groups on the
/// way to a path are made.
class Hdf5Writer {
 public:
  Hdf5Writer();
  ~Hdf5Writer();

  void add_group(const std::string& path);
  void add_array(const std::string& path, const Tensor& array);
  /// As `add_array`, but int8 and bfloat16 are not widened. The latter is written as Keras writes it.
  void add_variable(const std::string& path, const Tensor& array);
  void add_text(const std::string& path, const std::string& text);
  void add_bytes(const std::string& path, const std::string& bytes);
  void add_attribute(const std::string& path, const std::string& name, const std::string& text);

  /// The file's content. This ends the writer, and frees the lock.
  FileImage finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lamina::io
