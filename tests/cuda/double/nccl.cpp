// NCCL's functions. The ranks' values travel through the MPI that the program has loaded.

#if __has_include(<nccl.h>)
#include <dlfcn.h>
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>

#include "distributed/mpi.h"
#include "machine.h"

using namespace lamina::gpu_double;
namespace mpi = lamina::mpi;

// NOLINTNEXTLINE(readability-identifier-naming)
struct ncclComm {
  mpi::Comm comm = nullptr;
  int count = 0;
  uint64_t captured_calls = 0;
};

namespace {

template <class Pointer>
Pointer of_mpi(const char* name) {
  void* const found = dlsym(RTLD_DEFAULT, name);
  expect(found != nullptr, "NCCL was used in a process without MPI");
  return reinterpret_cast<Pointer>(found);
}

/// Equally many bytes from each rank.
class Gathering {
 public:
  void offer(const ncclComm& ranks, std::string bytes) {
    own_ = std::move(bytes);
    all_.resize(own_.size() * ranks.count);
    auto* const byte = of_mpi<mpi::Datatype>("ompi_mpi_byte");
    const auto size = static_cast<int>(own_.size());
    of_mpi<decltype(mpi::Api::iallgather)>("MPI_Iallgather")(own_.data(), size, byte, all_.data(), size, byte,
                                                             ranks.comm, &request_);
  }
  std::vector<std::string> take() {
    of_mpi<int (*)(mpi::Request*, mpi::Status*)>("MPI_Wait")(&request_, nullptr);
    std::vector<std::string> parts;
    for (size_t first = 0; first < all_.size(); first += own_.size()) parts.push_back(all_.substr(first, own_.size()));
    return parts;
  }

 private:
  std::string own_, all_;
  mpi::Request request_ = nullptr;
};

std::vector<std::string> from_all(const ncclComm& ranks, std::string bytes) {
  Gathering gathering;
  gathering.offer(ranks, std::move(bytes));
  return gathering.take();
}

template <class Number>
void add_up(const std::vector<std::string>& parts, size_t count, std::byte* sums) {
  for (size_t i = 0; i < count; ++i) {
    Number sum = 0, term = 0;
    for (const std::string& part : parts) {
      std::memcpy(&term, part.data() + i * sizeof(Number), sizeof(Number));
      sum += term;
    }
    std::memcpy(sums + i * sizeof(Number), &sum, sizeof(Number));
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the double has refused a call"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  // At the end, behind zeros, so that an id which is handled as text is not the same.
  std::snprintf(id->internal + sizeof(id->internal) - 16, 16, "%d", getpid());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int count, ncclUniqueId id, int rank) {
  return guarded(ncclInvalidUsage, [&] {
    static std::deque<ncclComm> all;
    ncclComm& ranks = all.emplace_back(ncclComm{.count = count});
    of_mpi<decltype(mpi::Api::comm_dup)>("MPI_Comm_dup")(of_mpi<mpi::Comm>("ompi_mpi_comm_world"), &ranks.comm);
    const auto ids = from_all(ranks, std::string(id.internal, sizeof(id.internal)));
    const auto places = from_all(ranks, {static_cast<char>(rank), static_cast<char>(current_device())});
    for (int i = 0; i < count; ++i) {
      expect(ids[i] == ids[0] && ids[0].find_first_not_of('\0') != std::string::npos, "all ranks need one id");
      expect(places[i][0] == i, "each rank needs its own number");
      for (int other = 0; other < i; ++other) expect(places[i][1] != places[other][1], "two ranks share a GPU");
    }
    expect(options().fault != Fault::no_connection, "the GPUs cannot reach each other");
    *comm = &ranks;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* state) { return *state = ncclSuccess; }

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t comm, cudaStream_t handle) {
  return guarded(ncclInvalidUsage, [&] {
    expect(
        reduction == ncclSum && (type == ncclFloat32 || type == ncclFloat64 || type == ncclInt32 || type == ncclInt64),
        "it only sums numbers of 32 and 64 bits");
    const size_t bytes = count * (type == ncclFloat32 || type == ncclInt32 ? 4 : 8);
    Stream& stream = Stream::of(handle);
    const uint64_t capture = stream.is_capturing() ? ++comm->captured_calls : 0;
    const std::string stamp(reinterpret_cast<const char*>(&capture), sizeof(capture));
    const auto gathering = std::make_shared<Gathering>();
    const auto offer = [=] {
      gathering->offer(*comm, std::string(reinterpret_cast<const char*>(reach(from, bytes)), bytes) + stamp);
    };
    const auto sum = [=] {
      const std::vector<std::string> parts = gathering->take();
      for (const std::string& part : parts)
        expect(part.ends_with(stamp), "all ranks must queue a sum by a call, or all by graphs of one capture");
      const auto floats = type == ncclFloat32 ? add_up<float> : add_up<double>;
      const auto integers = type == ncclInt32 ? add_up<int32_t> : add_up<int64_t>;
      (type == ncclFloat32 || type == ncclFloat64 ? floats : integers)(parts, count, reach(to, bytes));
    };
    stream.add({"offer to the ranks", offer, true});
    stream.add(
        {(capture != 0 ? "captured " : "") + ("sum over the ranks of " + std::to_string(bytes) + " bytes"), sum});
  });
}
// NOLINTEND(readability-identifier-naming)

#endif
