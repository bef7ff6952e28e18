#include "distributed/bucket.h"

#include <atomic>
#include <map>

#include "base/lists.h"
#include "compiler/accelerator.h"
#include "distributed/replicas.h"
#include "distributed/transfer.h"
#include "ir/host_kernel.h"

namespace lamina::detail {

struct Bucket::State {
  Specs values;
  /// The transfer for each backend. The plans for all batch sizes share one.
  std::map<std::string, std::shared_ptr<Transfer>> transfers = {};

  Spec array() const {
    int64_t elements = 0;
    for (const Spec& value : values) elements += value.shape.elements();
    return {{elements}, values.at(0).dtype};
  }
  std::shared_ptr<Transfer> transfer_on(const std::string& backend) {
    std::shared_ptr<Transfer>& transfer = transfers[backend];
    if (transfer == nullptr) transfer = make_transfer(array(), accelerator_of(backend));
    return transfer;
  }
};

namespace {

std::atomic<int64_t> transfer_count = 0, transferred_bytes = 0;

class BucketOp : public Op, public HostKernel {
 public:
  explicit BucketOp(std::shared_ptr<Bucket::State> bucket) : bucket(std::move(bucket)) {}

  // As a stateful op, it would make the step copy each variable that it writes, and keep a GPU from capturing it.
  Effect effect() const override { return Effect::reads_state; }
  bool only_steers() const override { return true; }

  const std::shared_ptr<Bucket::State> bucket;
};

/// (token, values…) -> token
class StartSum final : public BucketOp {
 public:
  using BucketOp::BucketOp;

  std::string_view name() const override { return "start_sum_over_ranks"; }
  Specs infer(const Specs& inputs) const override { return {inputs.at(0)}; }
  Kernel plan(const KernelRequest& request) const override {
    return {[values = bucket->values, transfer = bucket->transfer_on(request.backend),
             memory = BackendMemory(accelerator_of(request.backend))](const KernelArgs& args) {
      std::byte* const first = transfer->outbox();
      std::byte* place = first;
      for (size_t i = 0; i < values.size(); place += values[i++].bytes())
        memory.copy(place, args.inputs[1 + i], values[i].bytes());
      transfer->start();
      ++transfer_count;
      transferred_bytes += place - first;
    }};
  }
};

/// token -> (token, sums…)
class FinishSum final : public BucketOp {
 public:
  using BucketOp::BucketOp;

  std::string_view name() const override { return "finish_sum_over_ranks"; }
  Specs infer(const Specs& inputs) const override { return joined(inputs, bucket->values); }
  Kernel plan(const KernelRequest& request) const override {
    return {[values = bucket->values, transfer = bucket->transfer_on(request.backend),
             memory = BackendMemory(accelerator_of(request.backend))](const KernelArgs& args) {
      const std::byte* place = transfer->finish();
      for (size_t i = 0; i < values.size(); place += values[i++].bytes())
        memory.copy(args.outputs[1 + i], place, values[i].bytes());
    }};
  }
};

}  // namespace

Bucket::Bucket(const Tensors& values, Tensor& token) : state_(std::make_shared<State>(State{specs_of(values)})) {
  token = record_op(std::make_shared<StartSum>(state_), joined(Tensors{token}, values));
}

Tensors Bucket::finish(Tensor& token) const {
  const Tensors outputs = record_op(std::make_shared<FinishSum>(state_), {token});
  token = outputs[0];
  return part(outputs, 1);
}

Traffic traffic() { return {transfer_count, transferred_bytes}; }

}  // namespace lamina::detail
