#include "gpu.h"

#include <dlfcn.h>
#include <lamina/graph/function.h>

#include <filesystem>
#include <iostream>

#include "../support/heap.h"
#include "compiler/lower.h"
#include "ir/trace.h"

namespace lamina::cuda_test {
namespace {

std::filesystem::path own_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

gpu_double::Controls& controls() {
  static gpu_double::Controls* const found = [] {
    static gpu_double::Controls unused;
    if (has_real_gpu()) return &unused;
    void* const library = dlopen((double_folder() + "/libcuda.so.1").c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Error(dlerror());
    return reinterpret_cast<decltype(&lamina_double_controls)>(dlsym(library, "lamina_double_controls"))();
  }();
  return *found;
}

}  // namespace

bool has_real_gpu() {
  const char* wanted = std::getenv("LAMINA_TEST_GPU");
  return wanted != nullptr && std::string(wanted) == "1";
}

bool lacks_double() {
  if (has_real_gpu()) std::cout << "Skipped: this test needs the double.\n";
  return has_real_gpu();
}

size_t share(size_t on_gpu, size_t on_double, size_t sanitized) {
  if (has_real_gpu()) return on_gpu;
  return test::is_sanitized() ? sanitized : on_double;
}

std::string program_path() { return own_folder().parent_path() / "lamina"; }
std::string double_folder() { return own_folder() / "cuda/double"; }

gpu_double::Options& double_options() { return controls().options; }
const gpu_double::Counts& counts() { return controls().counts; }

OnGpu::OnGpu() {
  cuda::settings().tf32 = false;
  if (!has_real_gpu()) {
    cuda::settings().library_folders = {double_folder()};
    cuda::settings().cache_folder = double_folder() + "/cache";
  }
  device_.emplace("cuda");
}

OnGpu::~OnGpu() {
  cuda::settings() = settings_;
  double_options() = options_;
}

Tensors on_host(const Tensors& tensors) {
  Tensors copies;
  for (const Tensor& tensor : tensors) copies.push_back(to_host(tensor));
  return copies;
}

Tensors run_compiled(const TensorFunction& body, const Tensors& inputs) { return on_host(function(body)(inputs)); }

detail::Graph traced(const TensorFunction& body, const Specs& specs) {
  detail::Trace trace;
  return trace.finish(body(trace.add_inputs(specs)));
}

detail::Graph lowered_for_gpu(const TensorFunction& body, const Specs& specs) {
  return detail::lower(traced(body, specs), specs, "cuda");
}

Tensors run_reference(const TensorFunction& body, const Tensors& inputs) {
  const DeviceScope device("reference");
  return body(inputs);
}

}  // namespace lamina::cuda_test
