#pragma once

#include <set>
#include <string>

#include "hdf5/hdf5_library.h"

namespace lamina::io::hdf5 {

/// The files that hold a dataset's values. Refuses a dataset for which HDF5 would make up zeros: one with a source that
/// is missing or too short, and one that has parts without values, but no fill value of its own.
std::set<std::string> checked_storage(hid_t dataset);

}  // namespace lamina::io::hdf5
