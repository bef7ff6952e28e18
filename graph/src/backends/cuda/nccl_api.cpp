#include "backends/cuda/nccl_api.h"

#include "backends/cuda/library.h"

#if __has_include(<nccl.h>)
#include <nccl.h>

namespace lamina::cuda::nccl {
namespace {

struct Api {
  decltype(&ncclAllReduce) all_reduce;
  decltype(&ncclCommGetAsyncError) comm_get_async_error;
  decltype(&ncclCommInitRank) comm_init_rank;
  decltype(&ncclGetErrorString) get_error_string;
  decltype(&ncclGetUniqueId) get_unique_id;
};

const Api& api() {
  static const Api table = [] {
    const Library library("libnccl.so.2");
    require(library.is_loaded(), "NCCL 2 is missing ({}). Install it, or name its folder in LAMINA_CUDA_PATH.",
            library.failure());
    Api found = {};
    library.find(found.all_reduce, "ncclAllReduce");
    library.find(found.comm_get_async_error, "ncclCommGetAsyncError");
    library.find(found.comm_init_rank, "ncclCommInitRank");
    library.find(found.get_error_string, "ncclGetErrorString");
    library.find(found.get_unique_id, "ncclGetUniqueId");
    return found;
  }();
  return table;
}

std::string message_for(ncclResult_t result, const char* what) {
  return format_text("NCCL failed in {}: {}. NCCL_DEBUG=WARN says more.", what, api().get_error_string(result));
}

void check(ncclResult_t result, const char* what) {
  if (result != ncclSuccess) throw Error(message_for(result, what));
}

ncclDataType_t type_of(DType dtype) {
  if (is_floating(dtype)) return dtype == DType::float32 ? ncclFloat32 : ncclFloat64;
  return dtype == DType::int32 ? ncclInt32 : ncclInt64;
}

}  // namespace

void load() { api(); }

std::string make_id() {
  ncclUniqueId id = {};
  check(api().get_unique_id(&id), "its start");
  return {id.internal, sizeof(id.internal)};
}

ncclComm* join(const std::string& id, int rank, int count) {
  ncclUniqueId unique = {};
  id.copy(unique.internal, sizeof(unique.internal));
  ncclComm* ranks = nullptr;
  check(api().comm_init_rank(&ranks, count, unique, rank), "connecting the GPUs");
  return ranks;
}

void sum(ncclComm* ranks, void* values, const Spec& array, CUstream stream) {
  check(api().all_reduce(values, values, array.shape.elements(), type_of(array.dtype), ncclSum, ranks, stream),
        "a sum over the ranks");
}

std::string failure_of(ncclComm* ranks) {
  ncclResult_t state = ncclSuccess;
  if (api().comm_get_async_error(ranks, &state) != ncclSuccess || state == ncclSuccess || state == ncclInProgress)
    return "";
  return message_for(state, "a sum over the ranks");
}

}  // namespace lamina::cuda::nccl

#else

namespace lamina::cuda::nccl {

void load() { refuse("this lamina was built without nccl.h. Install NCCL, and build it again."); }
std::string make_id() { return load(), ""; }
ncclComm* join(const std::string& /*id*/, int /*rank*/, int /*count*/) { return load(), nullptr; }
void sum(ncclComm* /*ranks*/, void* /*values*/, const Spec& /*array*/, CUstream /*stream*/) { load(); }
std::string failure_of(ncclComm* /*ranks*/) { return ""; }

}  // namespace lamina::cuda::nccl

#endif
