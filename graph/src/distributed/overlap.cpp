#include "distributed/overlap.h"

#include <lamina/graph/device.h>

#include <algorithm>
#include <map>
#include <queue>

#include "compiler/accelerator.h"
#include "distributed/bucket.h"
#include "distributed/combine.h"
#include "ir/replay.h"
#include "ir/trace.h"

namespace lamina::detail {
namespace {

// A smaller transfer is mostly latency. The last one overlaps nothing, so it should be a small part of all.
constexpr size_t least_bucket_bytes = 128 << 10, most_bucket_bytes = 16 << 20, wanted_buckets = 8;

const prim::Combine* as_combine(const Node& node) { return node.op->as<prim::Combine>(); }

class Scheduler {
 public:
  explicit Scheduler(const Graph& graph) : graph_(graph), missing_(graph.nodes.size()), followers_(graph.nodes.size()) {
    std::unordered_map<const TensorState*, size_t> producers;
    std::unordered_map<int64_t, size_t> symbol_makers;
    std::optional<size_t> last_effect;
    size_t total_bytes = 0;
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      for (const Tensor& input : node.inputs) order(producers, input.identity(), index);
      for (const Dim symbol : symbols_named_by(*node.op)) order(symbol_makers, symbol.code(), index);
      if (node.op->effect() != Effect::pure) {
        if (last_effect) order(*last_effect, index);
        last_effect = index;
      }
      for (const Tensor& output : node.outputs) {
        producers[output.identity()] = index;
        for (const Dim dim : output.shape()) symbol_makers.try_emplace(dim.code(), index);
      }
      if (as_combine(node) != nullptr) total_bytes += node.outputs[0].spec().bytes();
    }
    bucket_bytes_ = std::clamp(total_bytes / wanted_buckets, least_bucket_bytes, most_bucket_bytes);
  }

  Graph run() {
    replay_.bind(graph_.inputs, trace_.add_inputs(specs_of(graph_.inputs)));
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (missing_[index] == 0) take(index);
    }
    for (run_ready_nodes(); !filling_.empty() || !in_flight_.empty(); run_ready_nodes()) {
      while (!filling_.empty()) start(filling_.begin()->first);
      finish_oldest();
    }
    return trace_.finish(replay_.values(graph_.outputs));
  }

 private:
  struct Filling {
    std::vector<size_t> nodes;
    Tensors terms;
    Bucket::Weighting weighting;
    size_t bytes = 0;
  };
  struct InFlight {
    std::vector<size_t> nodes;
    Bucket bucket;
  };

  void order(size_t before, size_t after) {
    followers_[before].push_back(after);
    ++missing_[after];
  }
  template <class Map>
  void order(const Map& makers, typename Map::key_type key, size_t after) {
    if (const auto found = makers.find(key); found != makers.end()) order(found->second, after);
  }

  /// Schedules a node that has all its inputs. A Combine joins its bucket at once, and does not wait for its place
  /// beside the optimizer.
  void take(size_t index) {
    const Node& node = graph_.nodes[index];
    if (as_combine(node) == nullptr) return ready_.push(index);
    const OriginScope origin(origin_);
    const Spec& spec = node.outputs[0].spec();
    Filling& filling = filling_[spec.dtype];
    filling.nodes.push_back(index);
    const Tensors inputs = replay_.values(node.inputs);
    const bool is_weighted_later =
        is_on_host_ && spec.dtype == DType::float32 && as_combine(node)->aggregation == Aggregation::mean;
    filling.terms.push_back(is_weighted_later ? inputs[0] : as_combine(node)->term(inputs));
    filling.weighting.applies.push_back(is_weighted_later);
    // Every Combine reads the one share of this step.
    if (is_weighted_later) filling.weighting.share = inputs[1];
    filling.bytes += spec.bytes();
    if (filling.bytes >= bucket_bytes_) start(spec.dtype);
  }

  void release_followers(size_t index) {
    for (const size_t follower : followers_[index]) {
      if (--missing_[follower] == 0) take(follower);
    }
  }

  void run_ready_nodes() {
    while (!ready_.empty()) {
      const size_t index = ready_.top();
      ready_.pop();
      replay_.run(graph_.nodes[index]);
      release_followers(index);
    }
  }

  void start(DType dtype) {
    const OriginScope origin(origin_);
    const Filling filling = std::move(filling_.extract(dtype).mapped());
    in_flight_.push({filling.nodes, Bucket(filling.terms, token_, filling.weighting)});
  }

  void finish_oldest() {
    const OriginScope origin(origin_);
    const InFlight oldest = std::move(in_flight_.front());
    in_flight_.pop();
    const Tensors sums = oldest.bucket.finish(token_);
    for (size_t i = 0; i < sums.size(); ++i) replay_.bind(graph_.nodes[oldest.nodes[i]].outputs, {sums[i]});
    for (const size_t index : oldest.nodes) release_followers(index);
  }

  const Graph& graph_;
  std::vector<size_t> missing_;
  std::vector<std::vector<size_t>> followers_;
  size_t bucket_bytes_;
  /// A trace serves one device.
  const bool is_on_host_ = accelerator_of(current_device()) == nullptr;
  const OriginPtr origin_ = std::make_shared<Origin>(Origin{Origin::Kind::function, "ranks", nullptr});

  Trace trace_{Trace::Kind::compiler};
  Replay replay_;
  Tensor token_ = Bucket::first_token();
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready_;
  std::map<DType, Filling> filling_;
  std::queue<InFlight> in_flight_;
};

}  // namespace

Graph with_overlapped_transfers(const Graph& graph) {
  const EagerScope apart;
  return Scheduler(graph).run();
}

}  // namespace lamina::detail
