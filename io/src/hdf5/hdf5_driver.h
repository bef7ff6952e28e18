#pragma once

#include "containers/byte_range.h"
#include "hdf5/hdf5_library.h"

namespace lamina::io::hdf5 {

/// Opens the HDF5 file in `bytes`, which must outlive it. HDF5's own drivers want a file of its own, or all of it in
/// memory; this one reads a member of an archive where it lies.
Handle open_range(const ByteRange& bytes);

}  // namespace lamina::io::hdf5
