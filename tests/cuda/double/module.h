#pragma once

#include <span>

#include "machine.h"
#define LAMINA_SHIM_TYPES_ONLY
#include "shim.h"

namespace lamina::gpu_double {

/// Kernels that the host's compiler has built. An image is a shared object after its length.
class Module {
 public:
  explicit Module(const void* image);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const LaminaKernel* find(const char* name) const;
  void run(const LaminaKernel& kernel, unsigned blocks, unsigned threads, void* const* arguments) const;

 private:
  int file_;
  void* library_ = nullptr;
  LaminaPlace* place_ = nullptr;
  std::span<char> shared_memory_;
};

}  // namespace lamina::gpu_double
