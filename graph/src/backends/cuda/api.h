#pragma once

// All that lamina calls of NVIDIA's libraries, apart from NCCL. It links to none of them.

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

#define LAMINA_DRIVER_FUNCTIONS(X) \
  X(cuCtxSetCurrent);              \
  X(cuDeviceGet);                  \
  X(cuDeviceGetAttribute);         \
  X(cuDeviceGetCount);             \
  X(cuDeviceGetDefaultMemPool);    \
  X(cuDeviceGetName);              \
  X(cuDeviceGetUuid);              \
  X(cuDevicePrimaryCtxRetain);     \
  X(cuEventCreate);                \
  X(cuEventDestroy);               \
  X(cuEventElapsedTime);           \
  X(cuEventRecord);                \
  X(cuEventSynchronize);           \
  X(cuGetErrorString);             \
  X(cuGraphDestroy);               \
  X(cuGraphExecDestroy);           \
  X(cuGraphInstantiate);           \
  X(cuGraphLaunch);                \
  X(cuInit);                       \
  X(cuLaunchHostFunc);             \
  X(cuLaunchKernelEx);             \
  X(cuMemAllocAsync);              \
  X(cuMemFreeAsync);               \
  X(cuMemFreeHost);                \
  X(cuMemGetInfo);                 \
  X(cuMemHostAlloc);               \
  X(cuMemPoolSetAttribute);        \
  X(cuMemcpyDtoDAsync);            \
  X(cuMemcpyDtoHAsync);            \
  X(cuMemcpyHtoDAsync);            \
  X(cuMemsetD8Async);              \
  X(cuModuleGetFunction);          \
  X(cuModuleLoadData);             \
  X(cuModuleUnload);               \
  X(cuStreamBeginCapture);         \
  X(cuStreamCreate);               \
  X(cuStreamEndCapture);           \
  X(cuStreamSynchronize);          \
  X(cuStreamWaitEvent)

#define LAMINA_NVRTC_FUNCTIONS(X) \
  X(nvrtcCompileProgram);         \
  X(nvrtcCreateProgram);          \
  X(nvrtcDestroyProgram);         \
  X(nvrtcGetCUBIN);               \
  X(nvrtcGetCUBINSize);           \
  X(nvrtcGetErrorString);         \
  X(nvrtcGetProgramLog);          \
  X(nvrtcGetProgramLogSize);      \
  X(nvrtcVersion)

#define LAMINA_CUBLAS_FUNCTIONS(X)         \
  X(cublasLtCreate);                       \
  X(cublasLtGetStatusString);              \
  X(cublasLtMatmul);                       \
  X(cublasLtMatmulAlgoGetHeuristic);       \
  X(cublasLtMatmulDescCreate);             \
  X(cublasLtMatmulDescDestroy);            \
  X(cublasLtMatmulDescSetAttribute);       \
  X(cublasLtMatmulPreferenceCreate);       \
  X(cublasLtMatmulPreferenceDestroy);      \
  X(cublasLtMatmulPreferenceSetAttribute); \
  X(cublasLtMatrixLayoutCreate);           \
  X(cublasLtMatrixLayoutDestroy);          \
  X(cublasLtMatrixLayoutSetAttribute)

#define LAMINA_CUDNN_FUNCTIONS(X)   \
  X(cudnnBackendCreateDescriptor);  \
  X(cudnnBackendDestroyDescriptor); \
  X(cudnnBackendExecute);           \
  X(cudnnBackendFinalize);          \
  X(cudnnBackendGetAttribute);      \
  X(cudnnBackendSetAttribute);      \
  X(cudnnCreate);                   \
  X(cudnnGetErrorString);           \
  X(cudnnGetVersion);               \
  X(cudnnSetStream)

namespace lamina::cuda {

/// cuda.h renames some functions by macros, such as cuMemGetInfo to cuMemGetInfo_v2. The members follow it.
struct Api {
#define LAMINA_API_MEMBER(function) decltype(&::function) function = nullptr
  // NOLINTBEGIN(readability-identifier-naming)
  LAMINA_DRIVER_FUNCTIONS(LAMINA_API_MEMBER);
  LAMINA_NVRTC_FUNCTIONS(LAMINA_API_MEMBER);
  LAMINA_CUBLAS_FUNCTIONS(LAMINA_API_MEMBER);
  LAMINA_CUDNN_FUNCTIONS(LAMINA_API_MEMBER);
  // NOLINTEND(readability-identifier-naming)
#undef LAMINA_API_MEMBER
};

/// Loads the libraries and starts the driver at the first call, or refuses with the cause and the remedy.
const Api& api();
/// Whether this machine has a driver that finds a GPU, usable or not.
bool has_gpu();

/// Each overload throws unless the call has succeeded. `what` is the work that it was for.
void check(CUresult result, const char* what);
void check(nvrtcResult result, const char* what);
void check(cublasStatus_t status, const char* what);
void check(cudnnStatus_t status, const char* what);

}  // namespace lamina::cuda
