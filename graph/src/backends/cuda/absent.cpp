// The backend in a build without the CUDA toolkit.

#include "backends/cuda/backend.h"

namespace lamina::cuda {

detail::Accelerator& open() {
  refuse(
      "the device 'cuda' cannot be used: this lamina was built without the headers of CUDA 13 and cuDNN 9. Install "
      "them and an NVIDIA driver, and build it again, or use the device 'cpu'.");
}

detail::Backend backend() { return {.name = name, .open = open}; }

}  // namespace lamina::cuda
