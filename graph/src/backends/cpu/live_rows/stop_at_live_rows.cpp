// All ops that read packed arrays were row-wise or sums over rows before the fusions, and a sum reads through
// FirstRows. So this pass need not know the fused ops. One that it cannot stop runs on all rows, and gives the same
// results.

#include <lamina/graph/ops.h>

#include <algorithm>
#include <unordered_map>

#include "backends/cpu/conv/skip_zeros.h"
#include "backends/cpu/live_rows/live_rows.h"
#include "backends/cpu/live_rows/packed_ops.h"
#include "backends/cpu/live_rows/row_form.h"
#include "backends/cpu/rules/packed_attention.h"
#include "backends/cpu/rules/rules.h"
#include "ir/replay.h"
#include "ir/trace.h"
#include "ops/layer_norm.h"
#include "ops/pass_through.h"
#include "ops/reduce.h"

namespace lamina::cpu {
namespace {

using detail::Graph;

class Stopper {
 public:
  Graph run(const Graph& graph) {
    replay_.bind(graph.inputs, trace_.add_inputs(specs_of(graph.inputs)));
    for (const Node& node : graph.nodes) {
      const detail::OriginScope origin(node.origin);
      replay_.bind(node.outputs, visit(node, replay_.values(node.inputs)));
    }
    Graph result = trace_.finish(replay_.values(graph.outputs));
    prune(result);
    return result;
  }

 private:
  struct Packed {
    Tensor count;
    /// For a result of FirstRows, the array whose later rows are not cleared.
    Tensor uncut;
  };

  Packed of(const Tensor& value) const {
    const auto found = packed_.find(value.identity());
    return found != packed_.end() ? found->second : Packed{};
  }
  void mark(const Tensor& value, const Packed& packed) {
    if (packed.count.defined()) packed_[value.identity()] = packed;
  }

  Tensors visit(const Node& node, const Tensors& inputs) {
    const Op& op = *node.op;
    const bool only_passes_counts =
        prim::is_alias(op) || is_any_of<FindRows, FirstRows, PackedAttention, PackedAttentionGrad>(op);
    if (!only_passes_counts) {
      if (std::optional<Tensors> outputs = stopped(node, inputs)) return *outputs;
    }
    Tensors outputs = trace_.append(node.op, inputs, specs_of(node.outputs));
    if (is_any_of<FindRows>(op)) mark(outputs[0], {outputs[2], {}});
    if (is_any_of<FirstRows>(op)) mark(outputs[0], {inputs[1], inputs[0]});
    if (is_any_of<PackedAttention, PackedAttentionGrad>(op)) {
      for (size_t i = 0; i < outputs.size(); ++i) mark(outputs[i], {of(inputs[i]).count, {}});
    }
    if (prim::is_alias(op)) {
      const Packed input = of(inputs[0]);
      if (input.count.defined() && outputs[0].rank() > 0 && outputs[0].shape()[0] == inputs[0].shape()[0])
        mark(outputs[0], {input.count, input.uncut.defined() ? Tensor(record_op(node.op, {input.uncut})) : Tensor()});
    }
    return outputs;
  }

  /// Which inputs have the packed rows. One that an unknown op made is not marked, and is told by its shape.
  detail::Mask with_packed_rows(const Op& op, const Tensors& inputs) const {
    if (is_any_of<TakeRows>(op)) return {false, of(inputs[1]).count.defined()};
    int64_t capacity = -1;
    int rank = 0;
    for (const Tensor& input : inputs) {
      if (!of(input).count.defined()) continue;
      capacity = input.shape()[0];
      rank = std::max(rank, input.rank());
    }
    detail::Mask has_rows;
    for (const Tensor& input : inputs) {
      const bool is_key_or_weights = has_rows.size() == 1 && (is_dense_product(op) || is_any_of<PackedDropout>(op));
      has_rows.push_back(of(input).count.defined() ||
                         (rank > 0 && !is_key_or_weights && input.rank() >= rank && input.shape()[0] == capacity));
    }
    return has_rows;
  }

  std::optional<Tensors> stopped(const Node& node, Tensors inputs) {
    // Few rows save more than their zeros do.
    const auto* skipping = node.op->as<SkipZeros>();
    const OpPtr& op = skipping != nullptr ? skipping->product : node.op;
    detail::Mask input_has_rows = with_packed_rows(*op, inputs);
    Tensor count;
    bool sums = false;
    for (const int64_t i : detail::positions_of(input_has_rows)) {
      const Packed input = of(inputs[i]);
      if (input.count.defined()) count = input.count;
      sums |= input.uncut.defined();
      if (input.uncut.defined()) inputs[i] = input.uncut;
    }
    if (!count.defined()) return {};
    if (sums && !is_dense_product(*op) && !is_any_of<prim::Sum, prim::LayerNormGrad>(*op)) return {};

    detail::Mask output_has_rows(node.outputs.size(), !sums);
    if (is_any_of<prim::LayerNormGrad>(*op)) output_has_rows[0] = true;
    if (sums && is_dense_product(*op)) std::fill(input_has_rows.begin() + 2, input_has_rows.end(), false);
    const auto live =
        std::make_shared<OnLiveRows>(detail::OpCall{op, specs_of(inputs)}, input_has_rows, output_has_rows);
    Tensors outputs = record_op(live, with(std::move(inputs), count));
    for (const int64_t i : detail::positions_of(output_has_rows)) mark(outputs[i], {count, {}});
    return outputs;
  }

  detail::Trace trace_{detail::Trace::Kind::compiler};
  detail::Replay replay_;
  std::unordered_map<const void*, Packed> packed_;
};

}  // namespace

std::optional<Graph> stop_at_live_rows(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return is_any_of<FindRows>(*node.op); })) return {};
  return Stopper().run(graph);
}

}  // namespace lamina::cpu
