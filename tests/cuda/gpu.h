#pragma once

// The tests run on the double, or with LAMINA_TEST_GPU=1 on NVIDIA's libraries and a GPU.

#include <lamina/graph/device.h>
#include <lamina/graph/tensor.h>

#include <functional>
#include <optional>

#include "backends/cuda/settings.h"
#include "double/controls.h"
#include "ir/graph.h"

namespace lamina::cuda_test {

using TensorFunction = std::function<Tensors(const Tensors&)>;

bool has_real_gpu();
/// Whether a test that needs the double must be left out, which is then printed.
bool lacks_double();
/// How many of something a test takes. The double is slow, and slower still under the sanitizers.
size_t share(size_t on_gpu, size_t on_double, size_t sanitized);

/// Both are found from the test program's own path, so that it can be moved.
std::string program_path();
std::string double_folder();

/// On a GPU nothing reads the options, and the counts stay zero.
gpu_double::Options& double_options();
const gpu_double::Counts& counts();

/// Makes "cuda" this thread's device, without TF32, and puts all settings back at its end.
class OnGpu {
 public:
  OnGpu();
  ~OnGpu();
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  cuda::Settings settings_ = cuda::settings();
  gpu_double::Options options_ = double_options();
  std::optional<DeviceScope> device_;
};

Tensors on_host(const Tensors& tensors);
/// As one compiled function, since an op outside one stays on the host if its inputs are there.
Tensors run_compiled(const TensorFunction& body, const Tensors& inputs);
detail::Graph traced(const TensorFunction& body, const Specs& specs);
/// The nodes that would run, one for each launch or call of a library.
detail::Graph lowered_for_gpu(const TensorFunction& body, const Specs& specs);
/// Op by op, on the reference backend.
Tensors run_reference(const TensorFunction& body, const Tensors& inputs);

}  // namespace lamina::cuda_test
