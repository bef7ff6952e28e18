// Convolutions through cuDNN's graph API. It lists axes as batch, channels, space…, whatever their order in memory.

#include "backends/cuda/device.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/settings.h"
#include "backends/cuda/source.h"
#include "base/recent_list.h"

namespace lamina::cuda {
namespace {

using Direction = Convolution::Direction;

constexpr auto work = "a convolution";
constexpr int64_t most_workspace_bytes = int64_t{1} << 30, workspace_alignment = 256;
// cuDNN holds some lengths in 16 bits.
constexpr int64_t most_extent = 1 << 14;
constexpr int64_t most_engines = 32;
enum Uid : uint8_t { x_uid = 1, kernel_uid, y_uid };

/// The process's cuDNN handle. The caller holds a Device::Lock.
cudnnHandle_t handle() {
  static cudnnHandle_t made = [] {
    cudnnHandle_t fresh = nullptr;
    check(api().cudnnCreate(&fresh), "starting");
    check(api().cudnnSetStream(fresh, Device::get().stream()), "starting");
    return fresh;
  }();
  return made;
}

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(api().cudnnBackendCreateDescriptor(type, &made), work);
    own_.reset(made, api().cudnnBackendDestroyDescriptor);
  }

  template <class Value>
  Descriptor& set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      std::span<const Value> values) {
    check(api().cudnnBackendSetAttribute(get(), name, type, std::ssize(values), values.data()), work);
    return *this;
  }
  template <class Value>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const Value& value) {
    return set_all<Value>(name, type, {&value, 1});
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Ints& values) {
    return set_all<int64_t>(name, CUDNN_TYPE_INT64, values);
  }
  /// Sets an attribute to another descriptor, and keeps that one alive.
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    parts_.push_back(part);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }
  void keep(const Descriptor& part) { parts_.push_back(part); }

  /// Whether cuDNN supports the descriptor.
  bool try_finalize() const { return api().cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }
  Descriptor& finalize() {
    check(api().cudnnBackendFinalize(get()), work);
    return *this;
  }

  /// Reads an attribute into the first of `values`, and drops the rest.
  template <class Value>
  std::vector<Value> read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                          std::vector<Value> values) const {
    int64_t count = 0;
    check(api().cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count, values.data()), work);
    values.resize(std::min(count, std::ssize(values)));
    return values;
  }
  cudnnBackendDescriptor_t get() const { return static_cast<cudnnBackendDescriptor_t>(own_.get()); }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>> own_;
};

/// `shape` is dense, with its channels last. cuDNN needs two space axes at least.
Descriptor tensor_of(Uid uid, Shape shape, DType dtype) {
  if (shape.rank() == 3) shape.insert(shape.begin() + 1, 1);
  Ints lengths = lengths_of(shape), strides = strides_of(shape);
  for (Ints* list : {&lengths, &strides}) std::rotate(list->begin() + 1, list->end() - 1, list->end());
  const cudnnDataType_t type =
      dtype == DType::float32 ? CUDNN_DATA_FLOAT : (dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16);
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, lengths)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{uid})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Ints{alignment_of(static_cast<int64_t>(Spec{shape, dtype}.bytes()))})
      .finalize();
}

int64_t extent_of(const prim::WindowAxis& axis) { return (axis.size - 1) * axis.dilation + 1; }
int64_t pad_after(const prim::WindowAxis& axis) {
  return std::max<int64_t>(0, (axis.output - 1) * axis.stride + extent_of(axis) - axis.input - axis.pad_before);
}

Descriptor sliding_of(std::vector<prim::WindowAxis> axes) {
  if (axes.size() == 1) axes.insert(axes.begin(), {1, 1, 1, 1, 1, 0});
  const auto of_each = [&](const auto& property) {
    Ints values;
    for (const prim::WindowAxis& axis : axes) values.push_back(std::invoke(property, axis));
    return values;
  };
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{std::ssize(axes)})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, of_each(&prim::WindowAxis::pad_before))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, of_each(pad_after))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, of_each(&prim::WindowAxis::dilation))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, of_each(&prim::WindowAxis::stride))
      .finalize();
}

struct DirectionNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t x, kernel, y, sliding, alpha, beta;
  /// The ids of the op's two inputs and its output.
  std::array<int64_t, 3> uids;
};

const DirectionNames& names_of(Direction direction) {
#define LAMINA_NAMES(way, x, kernel, y)                                                                 \
  CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##x, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##kernel,      \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##y, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_CONV_DESC, \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_BETA
  static constexpr std::array<DirectionNames, 3> all = {{
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       LAMINA_NAMES(FORWARD, X, W, Y),
       {x_uid, kernel_uid, y_uid}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       LAMINA_NAMES(BWD_DATA, DX, W, DY),
       {y_uid, kernel_uid, x_uid}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       LAMINA_NAMES(BWD_FILTER, X, DW, DY),
       {x_uid, y_uid, kernel_uid}},
  }};
#undef LAMINA_NAMES
  return all.at(static_cast<size_t>(direction));
}

std::optional<Descriptor> graph_of(const Convolution& convolution, DType dtype) {
  const DirectionNames& names = names_of(convolution.direction);
  // cuDNN takes any strides for a filter, but reads only this order.
  Shape filters_first = convolution.kernel;
  std::rotate(filters_first.begin(), filters_first.end() - 1, filters_first.end());
  Descriptor operation(names.operation), graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  operation.set(names.x, tensor_of(x_uid, convolution.x, dtype))
      .set(names.kernel, tensor_of(kernel_uid, filters_first, dtype))
      .set(names.y, tensor_of(y_uid, convolution.y, dtype))
      .set(names.sliding, sliding_of(convolution.window.axes(convolution.x)))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  if (!operation.try_finalize()) return {};
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle());
  return graph.try_finalize() ? std::optional(graph) : std::nullopt;
}

/// The graph's engine configurations, the best first, by cuDNN's own estimate and never by timing.
std::vector<Descriptor> engine_configs(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristic.try_finalize()) return {};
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

bool is_acceptable(const Descriptor& config, bool needs_full_float32) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{engine.get()});
  for (const auto note : engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                     std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT))) {
    if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
        note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION || note == CUDNN_NUMERICAL_NOTE_FFT)
      return false;
    if (needs_full_float32 && (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE || note == CUDNN_NUMERICAL_NOTE_WINOGRAD))
      return false;
  }
  // An engine that is compiled at run time takes seconds to plan.
  const auto behaviour = engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                     std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  return std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

Kernel executing(const Descriptor& plan, Direction direction, int64_t workspace_bytes) {
  const auto run = [plan, &uids = names_of(direction).uids](const KernelArgs& args) {
    const std::array pointers = {args.inputs[0], args.inputs[1], args.outputs[0]};
    void* const workspace = args.scratch + -address_of(args.scratch) % workspace_alignment;
    const Device::Lock lock;
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set_all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, uids)
        .set_all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
        .finalize();
    check(api().cudnnBackendExecute(handle(), plan.get(), pack.get()), work);
  };
  return {run, static_cast<size_t>(workspace_bytes + workspace_alignment)};
}

std::optional<Kernel> plan_anew(const Convolution& convolution, DType dtype) {
  const std::optional<Descriptor> graph = graph_of(convolution, dtype);
  if (!graph) return {};
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& config : engine_configs(*graph, mode)) {
      if (!is_acceptable(config, dtype == DType::float32 && !settings().tf32)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
          .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle());
      if (!plan.try_finalize()) continue;
      const int64_t bytes = plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Ints(1)).at(0);
      if (bytes <= most_workspace_bytes) return executing(plan, convolution.direction, bytes);
    }
  }
  return {};
}

bool suits_cudnn(const Convolution& convolution) {
  // A depthwise convolution is bound by memory, and the plain kernel needs no second layout of its weights.
  if (convolution.group_channels() == 1 && convolution.x.back() != 1) return false;
  const std::vector<prim::WindowAxis> axes = convolution.window.axes(convolution.x);
  return !axes.empty() && axes.size() <= 3 && std::ranges::all_of(axes, [](const prim::WindowAxis& axis) {
    return std::max(extent_of(axis), axis.stride) <= most_extent && axis.dilation <= most_extent &&
           std::max(axis.pad_before, pad_after(axis)) < extent_of(axis);
  });
}

}  // namespace

std::optional<Kernel> plan_with_cudnn(const Convolution& convolution, DType dtype) {
  if (!settings().cudnn || !suits_cudnn(convolution)) return {};
  using Entry = std::pair<std::string, std::optional<Kernel>>;
  static auto* const known = new detail::RecentList<Entry>(256);
  const std::string key =
      format_text("{} {} {} {} {} {}", static_cast<int>(convolution.direction), write_options(convolution.window),
                  convolution.x, convolution.kernel, dtype, settings().tf32);
  const Device::Lock lock;
  const auto found = known->find([&](const Entry& entry) { return entry.first == key; });
  return (found != nullptr ? found : known->add({key, plan_anew(convolution, dtype)}))->second;
}

}  // namespace lamina::cuda
