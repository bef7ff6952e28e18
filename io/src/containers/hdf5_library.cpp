#include "containers/hdf5_library.h"

#include <cstdlib>

#include "containers/hdf5_lzf.h"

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

}  // namespace lamina::io::hdf5
