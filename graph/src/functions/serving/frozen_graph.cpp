#include <lamina/graph/device.h>

#include "base/lists.h"
#include "base/recent_list.h"
#include "compiler/executable.h"
#include "compiler/kernel_registry.h"
#include "compiler/lower.h"
#include "functions/serving/fold_weights.h"
#include "functions/serving/serving.h"
#include "ir/storage.h"
#include "ir/trace.h"

namespace lamina::detail {
namespace {

constexpr size_t most_plans = 256;

/// Runs a plan on an accelerator, for callers whose memory is the host's.
class DeviceServer {
 public:
  DeviceServer(const Plan& plan, const Specs& arguments, Specs state)
      : device_(*plan.accelerator), runner_(device_.runner_for(plan, arguments, false)), state_(std::move(state)) {
    for (const Spec& spec : state_) homes_.push_back(buffers_.emplace_back(device_.allocate(spec.bytes())).get());
  }

  void run(std::span<void* const> inputs, std::span<void* const> results) {
    const std::lock_guard lock(mutex_);
    const std::span<void* const> state = inputs.last(state_.size());
    describe(inputs.first(inputs.size() - state.size()), arguments_);
    describe(results, results_);
    for (size_t i = 0; i < state.size(); ++i) device_.upload(homes_[i], state[i], state_[i].bytes());
    runner_->run(arguments_, homes_, results_);
    for (size_t i = 0; i < state.size(); ++i) device_.download(state[i], homes_[i], state_[i].bytes());
  }

 private:
  static void describe(std::span<void* const> pointers, std::vector<Accelerator::Memory>& memory) {
    memory.clear();
    for (void* const data : pointers) memory.push_back({data, false});
  }

  Accelerator& device_;
  std::unique_ptr<Accelerator::Runner> runner_;
  Specs state_;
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
}

const Graph& FrozenGraph::graph() const { return state_->graph; }
const Tensors& FrozenGraph::first_state() const { return state_->first_state; }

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
  if (made.plan->accelerator != nullptr)
    made.server = std::make_unique<DeviceServer>(*made.plan, part(specs, 0, inputs.size()), part(specs, inputs.size()));
  return state_->plans.add(std::move(made));
}

}  // namespace lamina::detail
