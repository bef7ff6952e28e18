#pragma once

#include <lamina/graph/error.h>

namespace lamina::cuda {

/// One of NVIDIA's libraries, from the folders of the settings or else from the system's. It stays loaded.
class Library {
 public:
  explicit Library(std::string file);

  bool is_loaded() const { return handle_ != nullptr; }
  const std::string& failure() const { return failure_; }

  template <class Function>
  void find(Function& function, const char* name) const {
    function = reinterpret_cast<Function>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string file_, failure_;
  void* handle_ = nullptr;
};

}  // namespace lamina::cuda
