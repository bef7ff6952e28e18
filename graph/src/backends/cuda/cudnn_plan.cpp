#include "backends/cuda/cudnn_plan.h"

#include <algorithm>

#include "backends/cuda/declined.h"
#include "backends/cuda/device.h"
#include "backends/cuda/workspace.h"

namespace lamina::cuda {
namespace {

constexpr int64_t most_engines = 32;

/// The process's cuDNN handle, set to the device's current stream. The caller holds a Device::Lock.
cudnnHandle_t cudnn_handle() {
  static cudnnHandle_t made = [] {
    cudnnHandle_t fresh = nullptr;
    check(api().cudnnCreate(&fresh), "starting");
    return fresh;
  }();
  check(api().cudnnSetStream(made, Device::get().stream()), "choosing its stream");
  return made;
}

/// The graph's engine configurations, the best first.
std::vector<Descriptor> engine_configs(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (heuristic.try_finalize() != CUDNN_STATUS_SUCCESS) return {};
  std::vector<Descriptor> configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < most_engines; ++i) {
    handles.push_back(configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get());
    configs.back().keep(heuristic);
  }
  const auto count = std::ssize(heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles));
  configs.erase(configs.begin() + count, configs.end());
  return configs;
}

bool is_acceptable(const Descriptor& config, const EngineFilter& filter) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{engine.get()});
  const int64_t number = engine.read(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, Ints(1)).at(0);
  if (std::ranges::count(filter.errata, number) > 0) return false;
  for (const auto note : engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                     std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT))) {
    if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
        note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION || note == CUDNN_NUMERICAL_NOTE_FFT)
      return false;
    if (filter.needs_full_float32 &&
        (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE || note == CUDNN_NUMERICAL_NOTE_WINOGRAD))
      return false;
  }
  const auto behaviour = engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                     std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  return filter.may_compile || std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

}  // namespace

cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == DType::float32) return CUDNN_DATA_FLOAT;
  return dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

Descriptor CudnnTensor::descriptor() const {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  if (is_virtual) tensor.set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true);
  if (is_by_value) tensor.set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true);
  return tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, lengths)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{uid})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Ints{alignment})
      .finalize();
}

std::optional<CudnnPlan> CudnnPlan::of(const std::vector<Descriptor>& operations, const EngineFilter& filter,
                                       const std::string& work) {
  std::string cause = "it lists no engine";
  const auto builds = [&](const Descriptor& descriptor) {
    const cudnnStatus_t status = descriptor.try_finalize();
    if (status != CUDNN_STATUS_SUCCESS) cause = api().cudnnGetErrorString(status);
    return status == CUDNN_STATUS_SUCCESS;
  };
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  const bool is_supported = std::ranges::all_of(operations, builds) &&
                            builds(graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
                                       .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn_handle()));
  // Mode B chooses a little better, but in cuDNN 9.19 it crashes on the gradients of some small kernels.
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (!is_supported) break;
    for (const Descriptor& config : engine_configs(graph, mode)) {
      if (!is_acceptable(config, filter)) {
        cause = "its last engine is faulty, nondeterministic, too coarse or compiled at run time";
        continue;
      }
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
          .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn_handle());
      if (!builds(plan)) continue;
      const int64_t bytes = plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Ints(1)).at(0);
      if (bytes <= filter.most_workspace_bytes) return CudnnPlan(plan, bytes);
      cause = format_text("its last engine needs a workspace of {} bytes, and the limit is {}", bytes,
                          filter.most_workspace_bytes);
    }
  }
  warn_of_decline("cuDNN", work, cause);
  return {};
}

size_t CudnnPlan::scratch_bytes() const { return static_cast<size_t>(workspace_bytes_) + workspace_alignment; }

void CudnnPlan::run(std::span<const int64_t> uids, std::span<void* const> addresses, std::byte* scratch) const {
  void* const workspace = workspace_in(scratch);
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, uids)
      .set_all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
  check(api().cudnnBackendExecute(cudnn_handle(), plan_.get(), pack.get()), cudnn_work);
}

}  // namespace lamina::cuda
