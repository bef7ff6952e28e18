#pragma once

#include "containers/byte_range.h"
#include "containers/file_image.h"
#include "hdf5/hdf5_library.h"

namespace lamina::io::hdf5 {

/// Opens the HDF5 file in `bytes`, which must outlive it. HDF5's own drivers want a file of its own, or all of it in
/// memory; this one reads a member of an archive where it lies.
Handle open_range(const ByteRange& bytes);

/// Where a new file goes.
struct ImageTarget {
  FileImage image;
  /// If HDF5 writes this array's bytes as they are, the image shares them.
  Tensor shared;
};
/// Sets a file's `access` so that it is made in `target`, which must outlive it. A negative result is a failure.
herr_t write_to(ImageTarget& target, hid_t access);

}  // namespace lamina::io::hdf5
