#include <lamina/graph/device.h>

#include <algorithm>

#include "base/lists.h"
#include "base/recent_list.h"
#include "compiler/executable.h"
#include "compiler/kernel_registry.h"
#include "compiler/lower.h"
#include "functions/serving/fold_weights.h"
#include "functions/serving/serving.h"
#include "ir/storage.h"
#include "ir/trace.h"
#include "ops/attention_cache.h"

namespace lamina::detail {
namespace {

constexpr size_t most_plans = 256;

FrozenGraph::Counters counters_in(const Graph& graph, size_t state_count) {
  const Tensors state = part(graph.inputs, graph.inputs.size() - state_count);
  const auto place_of = [&](const Tensor& value) {
    return static_cast<size_t>(std::ranges::find(state, value.identity(), &Tensor::identity) - state.begin());
  };
  FrozenGraph::Counters counters(state_count);
  for (const Node& node : graph.nodes) {
    if (node.op->as<prim::WriteCache>() != nullptr) counters.at(place_of(node.inputs[0])) = place_of(node.inputs[2]);
  }
  return counters;
}

/// Runs a plan on an accelerator, for callers whose memory is the host's.
class DeviceServer {
 public:
  DeviceServer(const Plan& plan, const Specs& arguments, Specs state, FrozenGraph::Counters counters)
      : device_(*plan.accelerator),
        runner_(device_.runner_for(plan, arguments, false)),
        state_(std::move(state)),
        counters_(std::move(counters)) {
    for (const Spec& spec : state_) homes_.push_back(buffers_.emplace_back(device_.allocate(spec.bytes())).get());
  }

  void run(std::span<void* const> inputs, std::span<void* const> results) {
    const std::lock_guard lock(mutex_);
    const std::span<void* const> state = inputs.last(state_.size());
    describe(inputs.first(inputs.size() - state.size()), arguments_);
    describe(results, results_);
    for_each_part(state, [&](void* host, void* home, size_t bytes) { device_.upload(home, host, bytes); });
    runner_->run(arguments_, homes_, results_);
    for_each_part(state, [&](void* host, void* home, size_t bytes) { device_.download(host, home, bytes); });
  }

 private:
  /// Visits the state that is in use. Of a cache that is the filled slots, so the caches come after their counters.
  template <class Transfer>
  void for_each_part(std::span<void* const> state, const Transfer& transfer) const {
    for (size_t i = 0; i < state.size(); ++i) {
      if (!counters_[i]) transfer(state[i], homes_[i], state_[i].bytes());
    }
    for (size_t i = 0; i < state.size(); ++i) {
      const std::optional<size_t> counter = counters_[i];
      if (!counter) continue;
      const int64_t slots = state_[i].shape[2], count = *static_cast<const int32_t*>(state[*counter]);
      const size_t bytes = state_[i].bytes(), slot_bytes = state_[i].shape[3] * size_of(state_[i].dtype);
      const size_t used = count < slots ? count * slot_bytes : bytes, stride = std::max(used, slots * slot_bytes);
      for (size_t start = 0; start < bytes && used > 0; start += stride)
        transfer(static_cast<std::byte*>(state[i]) + start, static_cast<std::byte*>(homes_[i]) + start, used);
    }
  }

  static void describe(std::span<void* const> pointers, std::vector<Accelerator::Memory>& memory) {
    memory.clear();
    for (void* const data : pointers) memory.push_back({data, false});
  }

  Accelerator& device_;
  std::unique_ptr<Accelerator::Runner> runner_;
  Specs state_;
  FrozenGraph::Counters counters_;
  std::vector<Buffer> buffers_;
  std::vector<void*> homes_;
  std::mutex mutex_;
  std::vector<Accelerator::Memory> arguments_, results_;
};

struct PlannedGraph final : FrozenGraph::Planned {
  std::vector<Shape> shapes;
  const std::string* device = nullptr;
  uint64_t registry_version = 0;
  std::unique_ptr<const Plan> plan;
  /// What runs the plan on an accelerator; null on the host.
  std::unique_ptr<DeviceServer> server;

  const Specs& outputs() const override { return plan->results; }
  void run(std::span<void* const> inputs, std::span<void* const> results) const override {
    if (server != nullptr) return server->run(inputs, results);
    run_in_own_arena(*plan, inputs, results);
  }
};

}  // namespace

struct FrozenGraph::State {
  Graph graph;
  Tensors first_state;
  Counters counters;
  RecentList<PlannedGraph> plans{most_plans};
};

FrozenGraph::FrozenGraph(const Graph& graph) : state_(std::make_shared<State>()) {
  const EagerScope now;
  const DeviceScope host(accelerator_of(current_device()) != nullptr ? "cpu" : current_device());
  const Program program = functionalize(graph);
  Tensors values(program.argument_count());
  values.insert(values.end(), program.variables.begin(), program.variables.end());
  for (const size_t position : program.written)
    state_->first_state.push_back(std::exchange(values[program.argument_count() + position], {}));
  state_->graph = fold_weights(program.graph, values);
  state_->counters = counters_in(state_->graph, program.written.size());
}

const Graph& FrozenGraph::graph() const { return state_->graph; }
const Tensors& FrozenGraph::first_state() const { return state_->first_state; }
const FrozenGraph::Counters& FrozenGraph::cache_counters() const { return state_->counters; }

std::shared_ptr<const FrozenGraph::Planned> FrozenGraph::planned(std::span<const Shape> inputs) const {
  const std::string& device = current_device();
  const uint64_t version = kernel_registry_version();
  const auto known = state_->plans.find([&](const PlannedGraph& each) {
    return *each.device == device && each.registry_version == version &&
           std::equal(inputs.begin(), inputs.end(), each.shapes.begin(), each.shapes.end());
  });
  if (known != nullptr) return known;

  Specs specs = specs_of(state_->graph.inputs);
  std::vector<size_t> stores;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (i < inputs.size()) {
      specs[i].shape = inputs[i];
    } else {
      stores.push_back(i);
    }
  }
  PlannedGraph made;
  made.shapes.assign(inputs.begin(), inputs.end());
  made.device = &device;
  made.registry_version = version;
  made.plan = std::make_unique<Plan>(make_plan(lower(state_->graph, specs, device), stores, device));
  if (made.plan->accelerator != nullptr) {
    made.server = std::make_unique<DeviceServer>(*made.plan, part(specs, 0, inputs.size()), part(specs, inputs.size()),
                                                 state_->counters);
  }
  return state_->plans.add(std::move(made));
}

}  // namespace lamina::detail
