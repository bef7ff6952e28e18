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
  std::vector<bool> is_weighted;
  bool has_share = false;
  /// The transfer for each backend. The plans for all batch sizes share one.
  std::map<std::string, std::shared_ptr<Transfer>> transfers = {};

  Spec array() const {
    int64_t elements = 0;
    for (const Spec& value : values) elements += value.shape.elements();
    return {{elements}, values.at(0).dtype};
  }
  /// `inputs` are a kernel's: the token, the values, and any share.
  Terms terms_in(void* const* inputs) const {
    return {values, inputs + 1, is_weighted, has_share ? *static_cast<const float*>(inputs[1 + values.size()]) : 1};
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

/// (token, values…, the share if any value is weighted) -> token
class StartSum final : public BucketOp {
 public:
  using BucketOp::BucketOp;

  std::string_view name() const override { return "start_sum_over_ranks"; }
  Specs infer(const Specs& inputs) const override { return {inputs.at(0)}; }
  Kernel plan(const KernelRequest& request) const override {
    return {[state = bucket, bytes = bucket->array().bytes(), transfer = bucket->transfer_on(request.backend),
             memory = BackendMemory(accelerator_of(request.backend))](const KernelArgs& args) {
      transfer->start_with(state->terms_in(args.inputs), memory);
      ++transfer_count;
      transferred_bytes += static_cast<int64_t>(bytes);
    }};
  }
};

/// (token, and the values and the share if any value is weighted) -> (token, sums…)
class FinishSum final : public BucketOp {
 public:
  using BucketOp::BucketOp;

  std::string_view name() const override { return "finish_sum_over_ranks"; }
  Specs infer(const Specs& inputs) const override { return joined(Specs{inputs.at(0)}, bucket->values); }
  Kernel plan(const KernelRequest& request) const override {
    Kernel kernel = {[state = bucket, transfer = bucket->transfer_on(request.backend),
                      memory = BackendMemory(accelerator_of(request.backend))](const KernelArgs& args) {
      transfer->finish_into(args.outputs + 1, state->terms_in(args.inputs), memory);
    }};
    for (size_t i = 1; bucket->has_share && i <= bucket->values.size(); ++i) kernel.in_place.push_back({i, i});
    return kernel;
  }
};

}  // namespace

Bucket::Bucket(const Tensors& values, Tensor& token, const Weighting& weighting)
    : state_(std::make_shared<State>(State{specs_of(values), weighting.applies, weighting.share.defined()})) {
  state_->is_weighted.resize(values.size());
  if (state_->has_share) weighted_inputs_ = joined(values, Tensors{weighting.share});
  token = record_op(std::make_shared<StartSum>(state_),
                    joined(Tensors{token}, state_->has_share ? weighted_inputs_ : values));
}

Tensors Bucket::finish(Tensor& token) const {
  const Tensors outputs = record_op(std::make_shared<FinishSum>(state_), joined(Tensors{token}, weighted_inputs_));
  token = outputs[0];
  return part(outputs, 1);
}

Traffic traffic() { return {transfer_count, transferred_bytes}; }

}  // namespace lamina::detail
