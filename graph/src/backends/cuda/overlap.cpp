// A node that runs aside gets its scratch memory as an output. A later `join` reads that, and the node's inputs, so
// that the planner gives none of them to another kernel meanwhile.

#include "backends/cuda/overlap.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "backends/cuda/backend.h"
#include "backends/cuda/device.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/settings.h"
#include "base/lists.h"
#include "compiler/kernel_registry.h"
#include "ir/trace.h"
#include "ops/conv.h"
#include "ops/pass_through.h"

namespace lamina::cuda {
namespace {

using detail::Node;
using detail::TensorState;

// The main stream waits after this many kernels at the latest, which bounds the memory that is held.
constexpr size_t most_kernels_beside = 8;

/// Device::Lock guards these.
struct SideStreams {
  std::array<CUstream, 3> streams = {};
  bool are_in_use = false;

  SideStreams() {
    for (CUstream& stream : streams) check(api().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "making a stream");
  }
  static SideStreams& get() {
    static auto* const only = new SideStreams;
    return *only;
  }
};

struct Detour {
  size_t number;
  Event may_start, is_done;

  explicit Detour(size_t number) : number(number) {}

  void run(const Kernel& kernel, const KernelArgs& args) const {
    const Device::Lock lock;
    const SideStreams& side = SideStreams::get();
    if (!side.are_in_use) return kernel.run(args);
    CUstream stream = side.streams[number % side.streams.size()];
    may_start.record(Device::get().stream());
    may_start.hold_up(stream);
    const Device::StreamScope aside(stream);
    kernel.run(args);
    is_done.record(stream);
  }
  void join() const {
    const Device::Lock lock;
    if (SideStreams::get().are_in_use) is_done.hold_up(Device::get().stream());
  }
};

bool can_run_aside(const Node& node) {
  const bool is_known = dynamic_cast<const PlannedOp*>(node.op.get()) != nullptr || node.op->as<prim::ConvKernelGrad>();
  return is_known && !detail::does_nothing(*node.op, specs_of(node.outputs));
}

class Overlapper {
 public:
  explicit Overlapper(const detail::Graph& graph) : graph_(graph), joins_(graph.nodes.size()) {
    for (const Node& node : graph.nodes) {
      if (prim::is_alias(*node.op)) sources_[node.outputs[0].identity()] = source_of(node.inputs[0]);
    }
    for (const Tensor& input : graph.inputs) inputs_.insert(input.identity());
    for (const Tensor& output : graph.outputs) outputs_.insert(source_of(output));
    for (size_t i = graph.nodes.size(); i-- > 0;) joins_[i] = join_for(i);
  }

  detail::Graph finish() const {
    detail::Graph result{graph_.inputs, {}, graph_.outputs};
    std::vector<std::vector<Node>> before(graph_.nodes.size() + 1);
    size_t detours = 0;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      std::ranges::move(before[i], std::back_inserter(result.nodes));
      result.nodes.push_back(graph_.nodes[i]);
      if (joins_[i]) before[*joins_[i]].push_back(send_aside(result.nodes.back(), std::make_shared<Detour>(detours++)));
    }
    std::ranges::move(before.back(), std::back_inserter(result.nodes));
    return result;
  }

 private:
  const TensorState* source_of(const Tensor& value) const {
    const auto found = sources_.find(value.identity());
    return found != sources_.end() ? found->second : value.identity();
  }
  bool reads(const Node& node, const Tensor& value) const {
    return std::ranges::any_of(node.inputs, [&](const Tensor& input) { return source_of(input) == source_of(value); });
  }
  bool gives_output(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](const Tensor& value) { return outputs_.contains(value.identity()); });
  }

  /// Whether `later` needs the node's result, or may want to write a variable in place that the node reads.
  bool waits_for(const Node& later, const Node& node) const {
    const auto is_read = [&](const Tensor& value) { return reads(later, value); };
    const auto is_written = [&](const Tensor& value) {
      return inputs_.contains(source_of(value)) && gives_output(later);
    };
    return std::ranges::any_of(node.outputs, is_read) || std::ranges::any_of(node.inputs, is_written);
  }

  /// The node before which the main stream waits for this one; nothing if it has no work until then.
  std::optional<size_t> join_for(size_t place) const {
    const Node& node = graph_.nodes[place];
    if (!can_run_aside(node) || gives_output(node)) return {};
    size_t kernels = 0, end = place + 1;
    for (; end < graph_.nodes.size() && kernels < most_kernels_beside; ++end) {
      const Node& later = graph_.nodes[end];
      if (prim::is_alias(*later.op)) continue;
      if (waits_for(later, node) || end - place > 8 * most_kernels_beside) break;
      kernels += joins_[end] ? 0 : 1;
    }
    return kernels > 0 ? std::optional(end) : std::nullopt;
  }

  /// Changes the node, and gives its join.
  static Node send_aside(Node& node, const std::shared_ptr<const Detour>& detour) {
    const Specs inputs = specs_of(node.inputs), outputs = specs_of(node.outputs);
    const Kernel kernel = detail::plan_kernel({*node.op, inputs, outputs, std::string(name), node.inputs}).value();
    const auto run = [detour, kernel, scratch = outputs.size()](const KernelArgs& args) {
      detour->run(kernel, {args.inputs, args.outputs, args.out<std::byte>(scratch)});
    };
    detail::Trace trace(detail::Trace::Kind::compiler);
    const Tensors fresh =
        trace.add_inputs({{{static_cast<int64_t>(kernel.scratch_bytes)}, DType::uint8}, {{}, DType::uint8}});
    node.outputs.push_back(fresh[0]);
    const bool is_planned = dynamic_cast<const PlannedOp*>(node.op.get()) != nullptr;
    node.op = std::make_shared<PlannedOp>(
        is_planned ? std::string(node.op->name()) : "plain_conv_kernel_grad", node.op->attributes(),
        specs_of(node.outputs), [run](const KernelRequest&) { return Kernel{run}; },
        std::vector<detail::OpCall>{{node.op, inputs}});
    return {std::make_shared<PlannedOp>(
                "join", Config::map({}), Specs{fresh[1].spec()},
                [detour](const KernelRequest&) { return Kernel{[detour](const KernelArgs&) { detour->join(); }}; },
                std::vector<detail::OpCall>{}),
            detail::joined(node.inputs, node.outputs),
            {fresh[1]},
            node.origin};
  }

  const detail::Graph& graph_;
  std::vector<std::optional<size_t>> joins_;
  std::unordered_map<const TensorState*, const TensorState*> sources_;
  std::unordered_set<const TensorState*> inputs_, outputs_;
};

/// Large kernels fill the GPU by themselves, and lose more to the waits between streams than they gain.
bool has_small_kernels(const detail::Graph& graph) {
  constexpr size_t most_mean_bytes = size_t{16} << 20;
  size_t kernels = 0, bytes = 0;
  for (const Node& node : graph.nodes) {
    if (prim::is_alias(*node.op)) continue;
    ++kernels;
    for (const Tensor& value : detail::joined(node.inputs, node.outputs)) bytes += value.spec().bytes();
  }
  return bytes <= kernels * most_mean_bytes;
}

}  // namespace

detail::Graph overlapped(const detail::Graph& graph) {
  // Before CUDA 13.2, cuBLASLt can be wrong beside another kernel that uses tensor memory, which these GPUs have.
  const int generation = Device::get().architecture() / 10;
  const bool is_safe = generation != 10 && generation != 11;
  return settings().overlap && is_safe && has_small_kernels(graph) ? Overlapper(graph).finish() : graph;
}

OverlapScope::OverlapScope() { SideStreams::get().are_in_use = true; }
OverlapScope::~OverlapScope() { SideStreams::get().are_in_use = false; }

}  // namespace lamina::cuda
