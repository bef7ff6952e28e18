#pragma once

// What the HDF5 reader and writer share. No other file includes HDF5's header.

#include <hdf5.h>

#include <mutex>
#include <string>
#include <utility>

namespace lamina::io::hdf5 {

/// While one lives, this thread alone calls HDF5, and HDF5 prints nothing.
class LibraryLock {
 public:
  LibraryLock();
  LibraryLock(const LibraryLock&) = delete;
  LibraryLock& operator=(const LibraryLock&) = delete;
  ~LibraryLock();

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  H5E_auto2_t host_printer_ = nullptr;
  void* host_printer_data_ = nullptr;
};

/// Owns an identifier of any kind.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

/// The deepest cause of the last call's failure.
std::string last_error();

/// HDF5 wants a name for a file in memory, and looks for it on the disk. This one cannot exist.
inline constexpr const char* memory_file_name = "/dev/null/in-memory";

}  // namespace lamina::io::hdf5
