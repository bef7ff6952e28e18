#include "hdf5/hdf5_library.h"

#include <sys/file.h>

#include <cstdlib>

#include "containers/plain_file.h"
#include "hdf5/hdf5_lzf.h"

namespace lamina::io::hdf5 {
namespace {

std::recursive_mutex& library_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

void silence() { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

}  // namespace

LibraryLock::LibraryLock() : lock_(library_mutex()) {
  H5Eget_auto2(H5E_DEFAULT, &host_printer_, &host_printer_data_);
  silence();
  // After some damaged files HDF5 complains as it shuts down. Its exit handler is older, so it runs after this one.
  [[maybe_unused]] static const int registered = std::atexit(silence);
  static std::once_flag has_filters;
  std::call_once(has_filters, add_lzf_filter);
}

LibraryLock::~LibraryLock() {
  H5Eclear2(H5E_DEFAULT);
  H5Eset_auto2(H5E_DEFAULT, host_printer_, host_printer_data_);
}

std::string last_error() {
  std::string cause = "no cause given";
  const auto keep = [](unsigned /*depth*/, const H5E_error2_t* error, void* text) -> herr_t {
    // Below a missing filter lies only the search for a plugin.
    if (error->desc != nullptr && error->maj_num != H5E_PLUGIN) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep, &cause);
  return cause.substr(0, cause.find('\n'));
}

Handle open_on_disk(const std::string& path) {
  const PlainFile::Lock lock = PlainFile(path).try_lock();
  require(lock != PlainFile::Lock::exclusive,
          "a program has this HDF5 file open for writing, so values may be missing. Close it there first.");
  const Handle access = owned(H5Pcreate(H5P_FILE_ACCESS));
  // Locks fail on many network file systems. Elsewhere the default stays, with which HDF5 opens linked files.
  if (lock == PlainFile::Lock::unsupported) checked(H5Pset_file_locking(access, false, true));
  // HDF5 merges the handles that one driver has to a file, and fails if their settings differ. The log driver without a
  // log reads as the default one does, and stays apart from the handles of a host program.
  checked(H5Pset_fapl_log(access, nullptr, 0, 0));
  Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
  require(file >= 0 || last_error().find("already open for write") == std::string::npos,
          "a program has this HDF5 file open for writing, or has ended without closing it, so values may be missing.");
  checked<hid_t>(file);
  // A reader must not hold a writer up.
  void* descriptor = nullptr;
  checked(H5Fget_vfd_handle(file, H5P_DEFAULT, &descriptor));
  ::flock(*static_cast<int*>(descriptor), LOCK_UN);
  return file;
}

std::string file_name_of(hid_t object) {
  std::string name(checked(H5Fget_name(object, nullptr, 0)), '\0');
  checked(H5Fget_name(object, name.data(), name.size() + 1));
  return name;
}

}  // namespace lamina::io::hdf5
