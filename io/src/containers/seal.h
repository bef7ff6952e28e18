#pragma once

// A seal follows the end of an HDF5 file, where HDF5 does not look, and has the checksum of all that is before it. It
// covers what HDF5's own checksums leave out, such as the heap of the attributes' text.

#include "containers/byte_range.h"
#include "containers/file_image.h"

namespace lamina::io {

FileImage sealed(FileImage image);

/// False for a file without a seal.
bool has_broken_seal(const ByteRange& file);

}  // namespace lamina::io
