#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "hdf5/hdf5_library.h"

namespace lamina::io::hdf5 {

/// A file's global heap, where strings of variable length lie. It has no checksums, and HDF5 1.10 trusts the sizes in
/// it, so that damage there crashes or hangs it. This reads it with every size checked.
class GlobalHeap {
 public:
  /// Gives these bytes of the file, or refuses.
  using ByteReader = std::function<std::string(uint64_t offset, uint64_t bytes)>;
  GlobalHeap(hid_t file, ByteReader read);

  /// The texts of an attribute that holds `count` such strings.
  std::vector<std::string> texts_of(hid_t attribute, size_t count);

 private:
  /// By their indices.
  using Objects = std::map<uint64_t, std::string>;
  const Objects& collection_at(uint64_t address);

  ByteReader read_;
  hsize_t base_ = 0;
  size_t address_bytes_ = 0, length_bytes_ = 0;
  std::map<uint64_t, Objects> collections_;
};

}  // namespace lamina::io::hdf5
