#pragma once

#include <string>
#include <vector>

namespace lamina::cuda {

/// What the environment asks for. docs/devices.md has the variables.
struct Settings {
  bool tf32 = true, cudnn = true, cublaslt = true, fusion = true, capture = true, nccl = true;
  /// Searched before the system's.
  std::vector<std::string> library_folders;
  /// Empty for none.
  std::string cache_folder;
};

/// Read at the first call. A change holds for the plans that are made after it.
Settings& settings();

}  // namespace lamina::cuda
