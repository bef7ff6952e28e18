// cuDNN's functions. The real library builds the descriptors and plans, for a GPU that is described to it. A plan is
// then computed from what its operation reads back, which is not always what was set. Engines for attention
// cannot be built without a GPU: the real library checks only their graphs, and the double is their one engine.

#include <cudnn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>

#include "attention.h"
#include "convolution.h"

using namespace lamina::gpu_double;

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
};

namespace {

using Descriptor = cudnnBackendDescriptor_t;
using Name = cudnnBackendAttributeName_t;
using Ints = std::vector<int64_t>;

constexpr auto refused = CUDNN_STATUS_BAD_PARAM;
constexpr std::string_view h100 =
    R"({"deviceVer":900,"multiProcessorCount":132,"warpSize":32,"maxSharedMemoryPerBlock":49152,)"
    R"("maxSharedMemoryPerBlockOptin":232448,"reservedSharedMemoryPerBlock":1024,"maxRegistersPerSM":65536,)"
    R"("maxCtasPerSM":32,"maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,"regsPerBlock":65536,)"
    R"("totalGlobalMem":85000000000,"smClockRateKHz":1980000,"l2CacheSize":52428800,"maxBlockSize":[1024,1024,64],)"
    R"("memClockRateKHz":2619000,"maxGridSize":[2147483647,65535,65535],"supportCoopLaunch":1,"pciDeviceId":0,)"
    R"("isTccDriver":0,"cudaDeviceId":0,"driverVer":13000,"deviceName":"H100"})";

struct Real {
  static constexpr auto library = "libcudnn.so.9";
  decltype(&cudnnBackendCreateDescriptor) create = LAMINA_REAL(library, cudnnBackendCreateDescriptor);
  decltype(&cudnnBackendDestroyDescriptor) destroy = LAMINA_REAL(library, cudnnBackendDestroyDescriptor);
  decltype(&cudnnBackendSetAttribute) set = LAMINA_REAL(library, cudnnBackendSetAttribute);
  decltype(&cudnnBackendGetAttribute) get = LAMINA_REAL(library, cudnnBackendGetAttribute);
  decltype(&cudnnBackendFinalize) finalize = LAMINA_REAL(library, cudnnBackendFinalize);
  Descriptor device = nullptr;

  Real() {
    expect(create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device) == CUDNN_STATUS_SUCCESS &&
               set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, h100.size(), h100.data()) ==
                   CUDNN_STATUS_SUCCESS &&
               finalize(device) == CUDNN_STATUS_SUCCESS,
           "cuDNN does not take the description of the GPU");
  }
};

const Real& real() {
  static const Real functions;
  return functions;
}

/// What the real descriptor does not give back.
struct Notes {
  cudnnBackendDescriptorType_t type;
  std::map<Name, Descriptor> parts = {};
  Ints uids = {};
  std::vector<void*> addresses = {};
  void* workspace = nullptr;
  int64_t alignment = 0;
  bool has_handle = false;
  /// Handed on from an operation to all that is made of it.
  std::optional<Convolution> convolution = {};
  /// Handed on from a graph of several operations.
  std::shared_ptr<const AttentionGraph> attention = {};
  Attributes attributes = {type};
};

std::map<Descriptor, Notes>& all_notes() {
  static auto* const notes = new std::map<Descriptor, Notes>;
  return *notes;
}

Notes& notes_of(Descriptor descriptor) {
  expect(all_notes().contains(descriptor), "a descriptor of cuDNN was used after its end");
  return all_notes().at(descriptor);
}

template <class Value>
std::vector<Value> read(Descriptor descriptor, Name name, cudnnBackendAttributeType_t type, std::vector<Value> values) {
  int64_t count = 0;
  const auto get = [&] { return real().get(descriptor, name, type, std::ssize(values), &count, values.data()); };
  if (forgiving_leaks(get) != CUDNN_STATUS_SUCCESS)
    throw Misuse("cuDNN does not read back the attribute " + std::to_string(name));
  values.resize(count);
  return values;
}

Ints read_ints(Descriptor descriptor, Name name) {
  return read(descriptor, name, CUDNN_TYPE_INT64, Ints(CUDNN_DIM_MAX));
}

auto read_part(Descriptor whole, Name name, cudnnBackendDescriptorType_t type) {
  Descriptor made = nullptr;
  real().create(type, &made);
  std::shared_ptr<std::remove_pointer_t<Descriptor>> part(made, real().destroy);
  read(whole, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{made});
  return part;
}

/// With `filler` for the missing space axes, which follow the first `kept` values.
template <size_t count>
std::array<int64_t, count> widened(Ints values, size_t kept, int64_t filler) {
  expect(values.size() == count || values.size() + 1 == count,
         "a convolution has 2 or 3 space axes, and reads back with a group axis");
  values.insert(values.begin() + kept, count - values.size(), filler);
  std::array<int64_t, count> all{};
  std::ranges::copy(values, all.begin());
  return all;
}

Convolution::Operand read_operand(Descriptor operation, Name name) {
  static const std::map<cudnnDataType_t, Format> formats = {
      {CUDNN_DATA_FLOAT, Format::float32}, {CUDNN_DATA_HALF, Format::float16}, {CUDNN_DATA_BFLOAT16, Format::bfloat16}};
  const auto tensor = read_part(operation, name, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  const auto type =
      read(tensor.get(), CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector<cudnnDataType_t>(1)).at(0);
  expect(formats.contains(type), "it does not know this type of tensor");
  const Notes& given = notes_of(notes_of(operation).parts.at(name));
  return {widened<6>(read_ints(tensor.get(), CUDNN_ATTR_TENSOR_DIMENSIONS), 3, 1),
          widened<6>(read_ints(tensor.get(), CUDNN_ATTR_TENSOR_STRIDES), 3, 0), formats.at(type), given.uids.at(0),
          given.alignment};
}

struct Direction {
  Convolution::Role result;
  Name x, filter, y, sliding;
};

const Direction* direction_of(cudnnBackendDescriptorType_t type) {
#define LAMINA_NAMES(way, x, filter, y)                                                            \
  CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##x, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##filter, \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_##y, CUDNN_ATTR_OPERATION_CONVOLUTION_##way##_CONV_DESC
  static const std::map<cudnnBackendDescriptorType_t, Direction> all = {
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, {Convolution::y, LAMINA_NAMES(FORWARD, X, W, Y)}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       {Convolution::x, LAMINA_NAMES(BWD_DATA, DX, W, DY)}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       {Convolution::filter, LAMINA_NAMES(BWD_FILTER, X, DW, DY)}}};
#undef LAMINA_NAMES
  return all.contains(type) ? &all.at(type) : nullptr;
}

Convolution read_convolution(Descriptor operation, const Direction& direction) {
  // A gradient's operation does not give this part back.
  Descriptor sliding = notes_of(operation).parts.at(direction.sliding);
  const int64_t axes = read(sliding, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, Ints(1)).at(0);
  const auto space = [&](Name name, int64_t filler) {
    return widened<3>(read(sliding, name, CUDNN_TYPE_INT64, Ints(axes)), 0, filler);
  };
  return {{read_operand(operation, direction.x), read_operand(operation, direction.filter),
           read_operand(operation, direction.y)},
          direction.result,
          space(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1),
          space(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1),
          space(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0),
          space(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0)};
}

void follow_engine(Convolution& convolution, Descriptor config) {
  const auto engine = read_part(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  if (convolution.result == Convolution::filter) {
    const int64_t number = read(engine.get(), CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, Ints(1)).at(0);
    expect(number != 17, "on an H100, this engine's gradient of a filter is inexact");
    expect(number != 1 || convolution.pads_before == convolution.pads_after,
           "on an H100, this engine's gradient of a filter is wrong with unequal pads");
  }
  for (const auto note : read(engine.get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                              std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT))) {
    expect(note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, "the convolution's bits would not repeat");
    for (Convolution::Operand& operand : convolution.operands) {
      if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && operand.format == Format::float32) operand.format = Format::tf32;
    }
  }
}

std::array<void*, 3> addresses_in(const Notes& pack, const Convolution& convolution) {
  std::array<void*, 3> addresses{};
  for (size_t role = 0; role < addresses.size(); ++role) {
    const auto place = std::ranges::find(pack.uids, convolution.operands[role].uid);
    expect(place != pack.uids.end(), "a tensor of a convolution has no address");
    addresses[role] = pack.addresses.at(place - pack.uids.begin());
    expect(is_aligned(addresses[role], convolution.operands[role].alignment),
           "a tensor is less aligned than its descriptor promised");
  }
  for (size_t role = 0; role < addresses.size(); ++role) {
    expect(role == convolution.result ||
               !overlap(addresses[role], convolution.operands[role].bytes(), addresses[convolution.result],
                        convolution.operands[convolution.result].bytes()),
           "a convolution overwrites an operand");
  }
  return addresses;
}

void note_numbers(Attributes& attributes, Name name, cudnnBackendAttributeType_t type, int64_t count,
                  const void* values) {
  const auto note = [&](const auto* first) { attributes.numbers[name].assign(first, first + count); };
  if (type == CUDNN_TYPE_INT64) note(static_cast<const int64_t*>(values));
  if (type == CUDNN_TYPE_BOOLEAN) note(static_cast<const bool*>(values));
  if (type == CUDNN_TYPE_DATA_TYPE || type == CUDNN_TYPE_POINTWISE_MODE || type == CUDNN_TYPE_REDUCTION_OPERATOR_TYPE)
    note(static_cast<const int32_t*>(values));
}

/// Answers for the one engine of an attention, and for what is made of that engine.
void read_attention(const Notes& notes, Name name, int64_t* count, void* values) {
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    notes_of(*static_cast<Descriptor*>(values)).attention = notes.attention;
  } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) {
    *static_cast<int64_t*>(values) = 0;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *static_cast<cudnnBackendNumericalNote_t*>(values) = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
    *static_cast<cudnnBackendBehaviorNote_t*>(values) = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
  } else {
    expect(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "it does not know this attribute of an attention");
    *static_cast<int64_t*>(values) = notes.attention->workspace_bytes();
  }
}

/// The work of a plan on the tensors of a variant pack.
Work work_of(const Notes& plan, const Notes& pack) {
  if (plan.convolution) {
    return {"cuDNN convolution", [convolution = *plan.convolution, addresses = addresses_in(pack, *plan.convolution)] {
              convolution.compute(addresses);
            }};
  }
  expect(plan.attention != nullptr, "it computes only convolutions and attention");
  expect(pack.uids.size() == pack.addresses.size(), "a variant pack has an address for each id");
  std::map<int64_t, void*> addresses;
  for (size_t i = 0; i < pack.uids.size(); ++i) addresses[pack.uids[i]] = pack.addresses[i];
  return {"cuDNN attention", plan.attention->bind(addresses, pack.workspace)};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return guarded(refused, [&] {
    Stream::forbid_in_capture("starting cuDNN");
    *handle = new cudnnContext;
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

size_t cudnnGetVersion() { return options().cudnn_version; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  const char* text = "the double has refused a call";
  guarded(refused, [&] { text = LAMINA_REAL(Real::library, cudnnGetErrorString)(status); });
  return text;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, Descriptor* descriptor) {
  return guarded(refused, [&] {
    const cudnnStatus_t status = real().create(type, descriptor);
    if (status != CUDNN_STATUS_SUCCESS) return status;
    all_notes().insert_or_assign(*descriptor, Notes{type});
    if (type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) return status;
    return real().set(*descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &real().device);
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(Descriptor descriptor) {
  return guarded(refused, [&] {
    all_notes().erase(descriptor);
    return real().destroy(descriptor);
  });
}

cudnnStatus_t cudnnBackendSetAttribute(Descriptor descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void* values) {
  return guarded(refused, [&] {
    Notes& notes = notes_of(descriptor);
    if (type == CUDNN_TYPE_HANDLE) {
      notes.has_handle = true;
      if (name != CUDNN_ATTR_EXECUTION_PLAN_HANDLE) return CUDNN_STATUS_SUCCESS;
      return real().set(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                        &real().device);
    }
    const auto* const ints = static_cast<const int64_t*>(values);
    const auto* const pointers = static_cast<void* const*>(values);
    if (name == CUDNN_ATTR_TENSOR_UNIQUE_ID || name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)
      notes.uids.assign(ints, ints + count);
    expect(name != CUDNN_ATTR_CONVOLUTION_CONV_MODE ||
               *static_cast<const cudnnConvolutionMode_t*>(values) == CUDNN_CROSS_CORRELATION,
           "the filter would be flipped");
    if (name == CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) notes.alignment = *ints;
    if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) notes.addresses.assign(pointers, pointers + count);
    if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) notes.workspace = *pointers;
    note_numbers(notes.attributes, name, type, count, values);
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; ++i) {
      const Notes& part = notes_of(notes.parts[name] = static_cast<const Descriptor*>(values)[i]);
      expect(count == 1 || !part.convolution, "it computes a convolution only by itself");
      if (part.convolution) notes.convolution = part.convolution;
      if (part.attention) notes.attention = part.attention;
      notes.attributes.parts.emplace(name, part.attributes);
    }
    if (notes.attention) return CUDNN_STATUS_SUCCESS;
    return real().set(descriptor, name, type, count, values);
  });
}

cudnnStatus_t cudnnBackendGetAttribute(Descriptor descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t wanted, int64_t* count, void* values) {
  return guarded(refused, [&] {
    if (notes_of(descriptor).attention) {
      read_attention(notes_of(descriptor), name, count, values);
      return CUDNN_STATUS_SUCCESS;
    }
    for (int64_t i = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < wanted; ++i)
      notes_of(static_cast<Descriptor*>(values)[i]).convolution = notes_of(descriptor).convolution;
    return forgiving_leaks([&] { return real().get(descriptor, name, type, wanted, count, values); });
  });
}

cudnnStatus_t cudnnBackendFinalize(Descriptor descriptor) {
  // The backend would take a refusal for a lack of support, and quietly use its own kernel.
  constexpr auto misused = static_cast<cudnnStatus_t>(1);
  const cudnnStatus_t result = guarded(misused, [&] {
    Notes& notes = notes_of(descriptor);
    const bool is_plan = notes.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    expect(notes.has_handle || (!is_plan && notes.type != CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
           "a graph or a plan has no handle");
    if (is_plan && options().fault == Fault::no_plan) return CUDNN_STATUS_NOT_SUPPORTED;
    if (notes.attention) return CUDNN_STATUS_SUCCESS;
    const cudnnStatus_t status = forgiving_leaks([&] { return real().finalize(descriptor); });
    if (status != CUDNN_STATUS_SUCCESS) return status;
    if (notes.attributes.parts.count(CUDNN_ATTR_OPERATIONGRAPH_OPS) > 1)
      notes.attention = std::make_shared<AttentionGraph>(notes.attributes);
    if (const Direction* direction = direction_of(notes.type))
      notes.convolution = read_convolution(descriptor, *direction);
    if (is_plan && notes.convolution)
      follow_engine(*notes.convolution, notes.parts.at(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
    return status;
  });
  if (result == misused) std::abort();
  return result;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, Descriptor plan, Descriptor pack) {
  return guarded(refused, [&] {
    const Notes& notes = notes_of(plan);
    const Work work = work_of(notes, notes_of(pack));
    const int64_t workspace_bytes =
        notes.attention ? notes.attention->workspace_bytes()
                        : read(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Ints(1)).at(0);
    void* const workspace = notes_of(pack).workspace;
    expect(is_aligned(workspace, 128), "cuDNN's workspace is not aligned");
    const auto run = [=] {
      // Before and after, to spoil an operand or a result that lies in it.
      const auto spoil_workspace = [&] {
        if (workspace_bytes > 0) std::memset(reach(workspace, workspace_bytes), 0xFF, workspace_bytes);
      };
      spoil_workspace();
      work.run();
      spoil_workspace();
    };
    Stream::of(handle->stream).launch(notes.attention ? counts().attentions : counts().convolutions, {work.name, run});
  });
}
// NOLINTEND(readability-identifier-naming)
