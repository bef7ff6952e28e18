#include "hdf5/hdf5_driver.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <new>

namespace lamina::io::hdf5 {
namespace {

/// An open file of either driver. The access settings carry the pointer to its `Storage`.
template <class Storage>
struct DriverFile : H5FD_t {
  Storage* storage;
  haddr_t end_of_addresses;

  /// Guarded by the library's lock. It stays registered, since closing a file uses its driver after it has given up its
  /// reference to it.
  static inline hid_t driver = H5I_INVALID_HID;
};
using RangeFile = DriverFile<const ByteRange>;
using ImageFile = DriverFile<ImageTarget>;

/// HDF5 is C, so no exception may pass through it.
template <class Action>
herr_t status_of(const Action& action) {
  try {
    action();
    return 0;
  } catch (const std::exception&) {
    return -1;
  }
}

/// Gives how many of the bytes lie inside the file. HDF5 guesses the length of a header, and expects zeros past the
/// end.
size_t clear_past_end(uint64_t size, haddr_t address, size_t count, void* to) {
  const size_t inside = address < size ? std::min<uint64_t>(count, size - address) : 0;
  std::memset(static_cast<char*>(to) + inside, 0, count - inside);
  return inside;
}

/// What both drivers share. `number` tells them apart.
template <class Storage>
H5FD_class_t driver_for(const char* name, [[maybe_unused]] int number) {
  using File = DriverFile<Storage>;
  H5FD_class_t driver = {};
#ifdef H5FD_CLASS_VERSION
  driver.version = H5FD_CLASS_VERSION;
  driver.value = H5_VFD_RESERVED + number;  // the numbers for private drivers begin there
#endif
  driver.name = name;
  driver.maxaddr = INT64_MAX;
  driver.fc_degree = H5F_CLOSE_WEAK;
  // A host program may close the library, and use it again.
  driver.terminate = []() -> herr_t {
    File::driver = H5I_INVALID_HID;
    return 0;
  };
  driver.fapl_size = sizeof(void*);
  driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
    return new (std::nothrow) File{{}, *static_cast<Storage* const*>(H5Pget_driver_info(access)), 0};
  };
  driver.close = [](H5FD_t* file) -> herr_t {
    delete static_cast<File*>(file);
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return static_cast<const File*>(file)->end_of_addresses; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) -> herr_t {
    static_cast<File*>(file)->end_of_addresses = end;
    return 0;
  };
  return driver;
}

H5FD_class_t range_driver() {
  H5FD_class_t driver = driver_for<const ByteRange>("lamina", 0);
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t {
    return static_cast<const RangeFile*>(file)->storage->size;
  };
  driver.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, size_t count, void* to) {
    const ByteRange& bytes = *static_cast<RangeFile*>(file)->storage;
    const size_t inside = clear_past_end(bytes.size, address, count, to);
    return inside == 0 ? 0 : status_of([&] { bytes.read(address, to, inside); });
  };
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) -> herr_t { return -1; };
  return driver;
}

void write_or_share(ImageTarget& target, haddr_t address, size_t count, const void* from) {
  const Tensor& array = target.shared;
  if (!array.defined() || from != detail::bytes_of(array) || count != array.spec().bytes() ||
      address < target.image.size()) {
    return target.image.write(address, {static_cast<const char*>(from), count});
  }
  target.image.resize(address);
  target.image.append(array);
}

H5FD_class_t image_driver() {
  H5FD_class_t driver = driver_for<ImageTarget>("lamina_image", 1);
  // With these settings a file has the layout that HDF5's own drivers give it.
  driver.query = [](const H5FD_t*, unsigned long* features) -> herr_t {
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
    return 0;
  };
  std::ranges::copy(std::to_array<H5FD_mem_t>(H5FD_FLMAP_DICHOTOMY), std::begin(driver.fl_map));
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t {
    return static_cast<const ImageFile*>(file)->storage->image.size();
  };
  driver.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, size_t count, void* to) {
    const FileImage& image = static_cast<ImageFile*>(file)->storage->image;
    return status_of(
        [&] { image.read(address, static_cast<char*>(to), clear_past_end(image.size(), address, count, to)); });
  };
  driver.write = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, size_t count, const void* from) {
    return status_of([&] { write_or_share(*static_cast<ImageFile*>(file)->storage, address, count, from); });
  };
  driver.truncate = [](H5FD_t* file, hid_t, hbool_t) {
    const ImageFile& own = *static_cast<ImageFile*>(file);
    return status_of([&] { own.storage->image.resize(own.end_of_addresses); });
  };
  return driver;
}

template <class Storage>
herr_t set_driver(hid_t access, Storage* storage, H5FD_class_t (*describe)()) {
  hid_t& driver = DriverFile<Storage>::driver;
  if (driver < 0) {
    const H5FD_class_t description = describe();
    driver = H5FDregister(&description);
  }
  return driver < 0 ? -1 : H5Pset_driver(access, driver, static_cast<const void*>(&storage));
}

}  // namespace

Handle open_range(const ByteRange& bytes) {
  const Handle access = owned(H5Pcreate(H5P_FILE_ACCESS));
  checked(set_driver(access, &bytes, range_driver));
  return owned(H5Fopen(memory_file_name, H5F_ACC_RDONLY, access));
}

herr_t write_to(ImageTarget& target, hid_t access) { return set_driver(access, &target, image_driver); }

}  // namespace lamina::io::hdf5
