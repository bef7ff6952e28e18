#include "backends/cuda/library.h"

#include <cuda.h>
#include <dlfcn.h>

#include "backends/cuda/settings.h"

namespace lamina::cuda {

Library::Library(std::string file) : file_(std::move(file)) {
  std::vector<std::string> paths;
  for (const std::string& folder : settings().library_folders) paths.push_back(folder + "/" + file_);
  paths.push_back(file_);
  for (const std::string& path : paths) {
    if (handle_ == nullptr) handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (handle_ == nullptr) failure_ = dlerror();
}

void* Library::symbol(const char* name) const {
  void* const found = dlsym(handle_, name);
  require(found != nullptr, "{} is too old: it lacks {}. Install the one that goes with CUDA {}.", file_, name,
          CUDA_VERSION / 1000);
  return found;
}

}  // namespace lamina::cuda
