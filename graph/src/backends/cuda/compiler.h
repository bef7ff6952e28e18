#pragma once

#include <memory>
#include <string>

#include "backends/cuda/api.h"

namespace lamina::cuda {

/// Whether kernels are launched while the one before them still runs. It is settled for the process at the first call.
bool kernels_start_early();

/// A kernel's text and, once it is needed, its code on the device.
class Function {
 public:
  /// `source` defines `run(Pointers)`. Equal sources are one function. Profilers show the `label`.
  static std::shared_ptr<Function> of(const std::string& label, const std::string& source, int threads, size_t slots);

  /// The first call compiles this and all other waiting functions, in parallel. The caller holds a Device::Lock.
  CUfunction loaded();

 private:
  static void load_waiting();

  std::string label_, text_;
  std::shared_ptr<CUmod_st> module_;
  CUfunction function_ = nullptr;
};

}  // namespace lamina::cuda
