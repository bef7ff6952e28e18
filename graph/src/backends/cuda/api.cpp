#include "backends/cuda/api.h"

#include <lamina/graph/error.h>

#include "backends/cuda/library.h"
#include "backends/cuda/settings.h"

namespace lamina::cuda {
namespace {

constexpr int cuda_major = CUDA_VERSION / 1000;
// In versions 9.8 to 9.14 some 3-D convolutions are wrong, and NVIDIA has not said which (PyTorch's issue 163539).
constexpr size_t least_cudnn = 91500;
constexpr auto driver_file = "libcuda.so.1";
constexpr auto memory_remedy = "Use a smaller batch_size, or end other programs on the GPU.";

Library toolkit_library(const std::string& stem, int major, const char* product) {
  Library library(format_text("{}.so.{}", stem, major));
  require(library.is_loaded(), "{} {} is missing ({}). Install it, or name its folder in LAMINA_CUDA_PATH.", product,
          major, library.failure());
  return library;
}

// The inner macro sees the name after cuda.h has renamed it.
#define LAMINA_NAME_OF(function) #function
#define LAMINA_FIND(function) library.find(table.function, LAMINA_NAME_OF(function))

void start_driver(Api& table) {
  const Library library(driver_file);
  require(library.is_loaded(), "there is no NVIDIA driver ({}). Install the driver, or use the device 'cpu'.",
          library.failure());
  decltype(&cuDriverGetVersion) get_version = nullptr;
  library.find(get_version, "cuDriverGetVersion");
  int version = 0;
  // It fails in the toolkit's stub, which cuInit then names.
  if (get_version(&version) == CUDA_SUCCESS) {
    require(version / 1000 >= cuda_major,
            "the NVIDIA driver is too old: it runs CUDA {}.{}, and lamina needs {}.0. Update the driver.",
            version / 1000, version % 1000 / 10, cuda_major);
  }
  LAMINA_DRIVER_FUNCTIONS(LAMINA_FIND);
  const CUresult started = table.cuInit(0);
  const char* cause = nullptr;
  if (started != CUDA_SUCCESS) table.cuGetErrorString(started, &cause);
  require(started == CUDA_SUCCESS,
          "the NVIDIA driver offers no GPU ({}). See that nvidia-smi lists one and that CUDA_VISIBLE_DEVICES does not "
          "hide it, or use the device 'cpu'.",
          cause != nullptr ? cause : format_text("error {}", static_cast<int>(started)));
}

/// NVRTC opens this part of itself by name, and in NVIDIA's Python packages it does not search its own folder. The
/// loader then finds it among the loaded libraries. If it is missing here too, NVRTC says so when it compiles.
void load_nvrtc_builtins(const Api& table) {
  int major = 0, minor = 0;
  if (table.nvrtcVersion(&major, &minor) != NVRTC_SUCCESS) return;
  const Library builtins(format_text("libnvrtc-builtins.so.{}.{}", major, minor));
}

void require_recent_cudnn(size_t found) {
  const auto dotted = [](size_t version) { return format_text("{}.{}", version / 10000, version / 100 % 100); };
  require(!settings().cudnn || found >= least_cudnn,
          "cuDNN {} is too old: versions before {} give wrong results for some convolutions. Install a newer one and "
          "name its folder in LAMINA_CUDA_PATH, or do without it, more slowly, with LAMINA_CUDA_OFF=cudnn.",
          dotted(found), dotted(least_cudnn));
}

Api load() {
  Api table;
  start_driver(table);
  Library library = toolkit_library("libnvrtc", cuda_major, "NVRTC");
  LAMINA_NVRTC_FUNCTIONS(LAMINA_FIND);
  load_nvrtc_builtins(table);
  library = toolkit_library("libcublasLt", CUBLAS_VER_MAJOR, "cuBLAS");
  LAMINA_CUBLAS_FUNCTIONS(LAMINA_FIND);
  // It comes last, because it opens NVRTC and cuBLASLt by name, and so gets the ones that are loaded.
  library = toolkit_library("libcudnn", CUDNN_MAJOR, "cuDNN");
  LAMINA_CUDNN_FUNCTIONS(LAMINA_FIND);
  require_recent_cudnn(table.cudnnGetVersion());
  return table;
}

[[noreturn]] void fail(const char* library, const char* what, const char* cause, bool is_out_of_memory) {
  require(!is_out_of_memory, "the GPU has too little memory for {}. {}", what, memory_remedy);
  throw Error(format_text("{} failed in {}: {}.", library, what, cause != nullptr ? cause : "an unknown error"));
}

}  // namespace

const Api& api() {
  static const Api table = load();
  return table;
}

bool has_gpu() {
  const Library library(driver_file);
  if (!library.is_loaded()) return false;
  decltype(&cuInit) start = nullptr;
  library.find(start, "cuInit");
  const CUresult started = start(0);
  return started != CUDA_ERROR_NO_DEVICE && started != CUDA_ERROR_STUB_LIBRARY;
}

void check(CUresult result, const char* what) {
  if (result == CUDA_SUCCESS) return;
  const char* cause = nullptr;
  api().cuGetErrorString(result, &cause);
  fail("CUDA", what, cause, result == CUDA_ERROR_OUT_OF_MEMORY);
}

void check(nvrtcResult result, const char* what) {
  if (result != NVRTC_SUCCESS) fail("NVRTC", what, api().nvrtcGetErrorString(result), false);
}

void check(cublasStatus_t status, const char* what) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuBLAS", what, api().cublasLtGetStatusString(status), status == CUBLAS_STATUS_ALLOC_FAILED);
}

void check(cudnnStatus_t status, const char* what) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail("cuDNN", what, api().cudnnGetErrorString(status),
         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
}

}  // namespace lamina::cuda
