#pragma once

// What the HDF5 reader and writer share. No other file includes HDF5's header.

#include <hdf5.h>
#include <lamina/graph/error.h>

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

template <class Result>
Result checked(Result result) {
  if (result < 0) refuse("the HDF5 file is damaged or cut short ({}).", last_error());
  return result;
}

inline Handle owned(hid_t id) { return Handle(checked(id)); }

/// Opens a file on the disk for reading, and keeps no lock on it. Refuses one that a writer has open.
Handle open_on_disk(const std::string& path);
/// The name of the file that holds `object`. A link may have led to another file than the one that was opened.
std::string file_name_of(hid_t object);

/// HDF5 wants a name for a file in memory, and looks for it on the disk. This one cannot exist.
inline constexpr const char* memory_file_name = "/dev/null/in-memory";

}  // namespace lamina::io::hdf5
