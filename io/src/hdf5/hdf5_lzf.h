#pragma once

namespace lamina::io::hdf5 {

/// Lets HDF5 read what h5py writes with `compression="lzf"`, unless it can already. Needs the library's lock.
void add_lzf_filter();

}  // namespace lamina::io::hdf5
