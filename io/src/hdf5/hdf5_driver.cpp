#include "hdf5/hdf5_driver.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <new>

namespace lamina::io::hdf5 {
namespace {

/// What the access settings carry to the driver.
struct RangeSettings {
  const ByteRange* bytes;
};

struct RangeFile : H5FD_t {
  const ByteRange* bytes;
  haddr_t end_of_addresses;
};

/// Guarded by the library's lock.
hid_t registered_driver = H5I_INVALID_HID;

const RangeFile& range_file(const H5FD_t* file) { return *static_cast<const RangeFile*>(file); }

herr_t read_range(H5FD_t* file, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address, size_t count, void* to) {
  const ByteRange& bytes = *range_file(file).bytes;
  // HDF5 guesses the length of a header, and expects zeros past the end.
  const size_t inside = address < bytes.size ? std::min<uint64_t>(count, bytes.size - address) : 0;
  std::memset(static_cast<char*>(to) + inside, 0, count - inside);
  try {
    if (inside > 0) bytes.read(address, to, inside);
    return 0;
  } catch (const std::exception&) {
    return -1;
  }
}

H5FD_class_t range_driver() {
  H5FD_class_t driver = {};
#ifdef H5FD_CLASS_VERSION
  driver.version = H5FD_CLASS_VERSION;
  driver.value = H5_VFD_RESERVED;  // the first of the numbers for private drivers
#endif
  driver.name = "lamina";
  driver.maxaddr = INT64_MAX;
  driver.fc_degree = H5F_CLOSE_WEAK;
  // A host program may close the library, and use it again.
  driver.terminate = []() -> herr_t {
    registered_driver = H5I_INVALID_HID;
    return 0;
  };
  driver.fapl_size = sizeof(RangeSettings);
  driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
    return new (std::nothrow) RangeFile{{}, static_cast<const RangeSettings*>(H5Pget_driver_info(access))->bytes, 0};
  };
  driver.close = [](H5FD_t* file) -> herr_t {
    delete static_cast<RangeFile*>(file);
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return range_file(file).end_of_addresses; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) -> herr_t {
    static_cast<RangeFile*>(file)->end_of_addresses = end;
    return 0;
  };
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t { return range_file(file).bytes->size; };
  driver.read = read_range;
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) -> herr_t { return -1; };
  return driver;
}

}  // namespace

Handle open_range(const ByteRange& bytes) {
  // It stays registered, since closing a file uses its driver after it has given up its reference to it.
  if (registered_driver < 0) {
    const H5FD_class_t description = range_driver();
    registered_driver = checked(H5FDregister(&description));
  }
  const Handle access = owned(H5Pcreate(H5P_FILE_ACCESS));
  const RangeSettings settings = {&bytes};
  checked(H5Pset_driver(access, registered_driver, &settings));
  return owned(H5Fopen(memory_file_name, H5F_ACC_RDONLY, access));
}

}  // namespace lamina::io::hdf5
