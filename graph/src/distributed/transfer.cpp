#include "distributed/transfer.h"

#include "compiler/accelerator.h"
#include "distributed/host_sums.h"
#include "distributed/session.h"
#include "distributed/shared_transfer.h"

namespace lamina::detail {
namespace {

mpi::Datatype datatype_of(DType dtype) {
  const mpi::Api& api = mpi::api();
  if (is_floating(dtype)) return dtype == DType::float32 ? api.float32 : api.float64;
  return dtype == DType::int32 ? api.int32 : api.int64;
}

class HostTransfer final : public Transfer {
 public:
  explicit HostTransfer(Spec array) : array_(std::move(array)) {
    require(array_.shape.elements() <= INT32_MAX, "MPI cannot sum {} values at once.", array_.shape.elements());
  }

  std::byte* outbox() override {
    // A session that failed may have kept the last one.
    if (values_.use_count() != 1) values_ = allocate_buffer(array_.bytes());
    return values_.get();
  }
  void start() override {
    sum_.start(values_, [&](mpi::Comm comm, mpi::Request* call) {
      mpi::api().iallreduce(mpi::in_place, values_.get(), static_cast<int>(array_.shape.elements()),
                            datatype_of(array_.dtype), mpi::api().sum, comm, call);
    });
  }
  const std::byte* finish() override {
    sum_.wait();
    return values_.get();
  }

 private:
  Spec array_;
  Buffer values_;
  Collective sum_;
};

class TransferThroughHost final : public Transfer {
 public:
  TransferThroughHost(const Spec& array, Accelerator& device)
      : host_(array), device_(device), bytes_(array.bytes()), values_(device.allocate(bytes_)) {}

  std::byte* outbox() override { return values_.get(); }
  void start() override {
    device_.download(host_.outbox(), values_.get(), bytes_);
    host_.start();
  }
  const std::byte* finish() override {
    device_.upload(values_.get(), host_.finish(), bytes_);
    return values_.get();
  }

 private:
  HostTransfer host_;
  Accelerator& device_;
  size_t bytes_;
  Buffer values_;
};

}  // namespace

void Transfer::start_with(const Terms& terms, const BackendMemory& memory) {
  std::byte* place = outbox();
  for (size_t i = 0; i < terms.specs.size(); place += terms.specs[i++].bytes()) {
    if (terms.is_weighted[i]) {
      copy_weighted(reinterpret_cast<float*>(place), static_cast<const float*>(terms.values[i]),
                    terms.specs[i].shape.elements(), terms.share);
    } else {
      memory.copy(place, terms.values[i], terms.specs[i].bytes());
    }
  }
  start();
}

void Transfer::finish_into(void* const* outputs, const Terms& terms, const BackendMemory& memory) {
  const Specs& specs = terms.specs;
  const std::byte* place = finish();
  for (size_t i = 0; i < specs.size(); place += specs[i++].bytes()) memory.copy(outputs[i], place, specs[i].bytes());
}

std::unique_ptr<Transfer> make_transfer(const Spec& array, Accelerator* accelerator) {
  if (accelerator != nullptr) return accelerator->transfer(array);
  return can_share_memory() ? make_shared_transfer(array) : std::make_unique<HostTransfer>(array);
}

std::unique_ptr<Transfer> make_transfer_through_host(const Spec& array, Accelerator& device) {
  return std::make_unique<TransferThroughHost>(array, device);
}

}  // namespace lamina::detail
