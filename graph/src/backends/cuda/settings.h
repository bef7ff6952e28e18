#pragma once

#include <string>
#include <vector>

namespace lamina::cuda {

/// What the environment asks for. docs/reference/devices.md has the variables.
struct Settings {
  bool tf32 = true, cudnn = true, cublaslt = true, fusion = true, capture = true, nccl = true, overlap = true;
  /// Folders that are searched for NVIDIA's libraries before the system's.
  std::vector<std::string> library_folders;
  /// Where compiled kernels are kept; empty turns that cache off.
  std::string cache_folder;
};

/// The process's settings, read at the first call. A change holds for the plans that are made after it.
Settings& settings();

}  // namespace lamina::cuda
