#include <lamina/graph/ops.h>

#include <algorithm>

#include "backends/cpu/live_rows/demand.h"
#include "backends/cpu/live_rows/live_rows.h"
#include "backends/cpu/live_rows/packed_ops.h"
#include "backends/cpu/rules/packed_attention.h"
#include "backends/cpu/runtime/kernels.h"
#include "ir/trace.h"
#include "ops/random.h"
#include "ops/softmax.h"

namespace lamina::cpu {
namespace {

using detail::Graph;
using detail::Node;

/// Records a graph again with packed nodes. A value is packed, unpacked or moved when a node first asks for that.
class Packer {
 public:
  Packer(const Graph& graph, const Producers& producers, const RowMasks& masks)
      : graph_(graph), producers_(producers), masks_(masks), is_recorded_(graph.nodes.size(), false) {
    for (const Tensor& input : graph.inputs) values_[input.identity()] = {{}, trace_.add_input(input.spec())};
  }

  Graph run(const std::vector<LiveRows>& live) {
    for (size_t index = 0; index < live.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (is_any_of<prim::Reshape>(*node.op) || is_recorded_[index]) continue;
      live[index].is_packed() ? record_packed(node, live[index]) : record_whole(node);
    }
    Tensors outputs;
    for (const Tensor& output : graph_.outputs) outputs.push_back(whole(output));
    Graph result = trace_.finish(std::move(outputs));
    prune(result);
    return result;
  }

 private:
  /// FindRows' results for a set.
  struct Places {
    Tensor sources, places, count;
  };
  struct Value {
    RowSet rows;
    Tensor tensor;
  };
  using Key = std::pair<const void*, RowSet>;

  /// Gives what `make` gave before for this key. Fusions find the readers of a value only if it is not there twice.
  template <class Map, class Make>
  static const typename Map::mapped_type& once(Map& map, const typename Map::key_type& key, const Make& make) {
    const auto found = map.find(key);
    return found != map.end() ? found->second : map.emplace(key, make()).first->second;
  }

  Tensor shaped(const Tensor& x, const Shape& shape) {
    if (x.shape() == shape) return x;
    return once(reshapes_, {x.identity(), Ints(shape.begin(), shape.end())}, [&] { return ops::reshape(x, shape); });
  }
  Tensor as_rows(const Tensor& x, int64_t rows) {
    return x.rank() > 0 && x.shape()[0] == rows ? x : shaped(x, {rows, elements(x.spec()) / rows});
  }

  Tensor flags_of(RowSet::Literal literal) {
    return once(flags_, literal, [&] {
      if (literal % 2 != 0) return ops::logical_not(flags_of(negated(literal)));
      const RowMask& mask = masks_[literal];
      Tensors sources;
      for (const Tensor& source : mask.sources) sources.push_back(whole(source));
      if (mask.given.is_some()) sources.push_back(flags_of(mask.given));
      return ops::reshape(mask.record(sources), {mask.rows});
    });
  }

  Tensor flags_of(const RowSet& set) {
    Tensor in_any;
    for (const RowSet::Term& term : set.terms()) {
      Tensor in_all = flags_of(term[0]);
      for (size_t i = 1; i < term.size(); ++i) in_all = ops::logical_and(in_all, flags_of(term[i]));
      in_any = in_any.defined() ? ops::logical_or(in_any, in_all) : in_all;
    }
    return in_any;
  }

  const Places& places_of(const RowSet& set) {
    return once(places_, set, [&] {
      const Tensors found = record(FindRows{masks_.capacity(set)}, {flags_of(set)});
      return Places{found[0], found[1], found[2]};
    });
  }

  Tensor moved(const Value& value, const RowSet& to) {
    const auto take = [](const Tensor& x, const Tensor& indices) { return Tensor(record(TakeRows{}, {x, indices})); };
    if (value.rows.is_all()) return take(as_rows(value.tensor, to.rows()), places_of(to).sources);
    const Tensor& places = places_of(value.rows).places;
    if (to.is_all()) return take(value.tensor, places);
    if (to.rows() != value.rows.rows()) return moved({{}, moved(value, {})}, to);
    // A row that is not taken gives 0, which must become -1.
    return take(value.tensor,
                once(moves_, {value.rows, to}, [&] { return take(places + 1, places_of(to).sources) - 1; }));
  }

  /// These rows of a value of the old graph, in any shape.
  Tensor rows_of_value(const Tensor& old_value, const RowSet& rows) {
    const Tensor root = producers_.root(old_value);
    // Only a hoisted mask is asked for before its place.
    if (const Node* node = producers_.of(root); node != nullptr && !is_recorded_[producers_.position(*node)])
      record_whole(*node);
    const auto found = values_.find(root.identity());
    const Value value = found != values_.end() ? found->second : Value{{}, root};
    return value.rows == rows ? value.tensor
                              : once(copies_, {root.identity(), rows}, [&] { return moved(value, rows); });
  }

  Tensor whole(const Tensor& old_value) { return shaped(rows_of_value(old_value, {}), old_value.shape()); }

  void record_whole(const Node& node) {
    const detail::OriginScope origin(node.origin);
    Tensors inputs;
    for (const Tensor& input : node.inputs) inputs.push_back(whole(input));
    bind(node, {}, trace_.append(node.op, std::move(inputs), specs_of(node.outputs)));
  }

  void bind(const Node& node, const LiveRows& live, const Tensors& outputs) {
    is_recorded_[producers_.position(node)] = true;
    for (size_t i = 0; i < outputs.size(); ++i) values_[node.outputs[i].identity()] = {live.of_output(i), outputs[i]};
  }

  void record_packed(const Node& node, const LiveRows& live) {
    const detail::OriginScope origin(node.origin);
    bind(node, live, live.form ? record_row_wise(node, *live.form, live.rows) : record_attention(node, live));
  }

  Tensor packed_input(const Node& node, const RowForm& form, size_t index, const RowSet& rows) {
    const RowForm::Input& input = form.inputs[index];
    const Tensor& value = node.inputs[index];
    if (input.kind == RowForm::Input::Kind::shared) return shaped(rows_of_value(value, {}), input.shape);
    Tensor packed = form.reads_rows(index) ? rows_of_value(value, rows)
                                           : moved({{}, ops::broadcast_to(whole(value), input.shape)}, rows);
    if (detail::any(form.sums)) {
      packed = once(cuts_, packed.identity(), [&] {
        return Tensor(record(FirstRows{}, {packed, places_of(rows).count}));
      });
    }
    return shaped(packed, with_rows(input.shape, input.axes, masks_.capacity(rows)));
  }

  Tensors record_row_wise(const Node& node, const RowForm& form, const RowSet& rows) {
    Tensors inputs;
    for (size_t index = 0; index < node.inputs.size(); ++index) inputs.push_back(packed_input(node, form, index, rows));
    if (const auto* dropout = node.op->as<prim::Dropout>())
      return record(PackedDropout{dropout->rate, rows.rows()}, {inputs[0], inputs[1], places_of(rows).sources});
    if (is_any_of<prim::SparseSoftmaxCrossEntropy>(*node.op)) {
      const Tensor labels = record(CheckLabels{node.inputs[0].shape().back()}, {whole(node.inputs[1])});
      inputs[1] = shaped(moved({{}, labels}, rows), inputs[1].shape());
    }
    return record_op(for_rows(form.op, masks_.capacity(rows)), std::move(inputs));
  }

  Tensors record_attention(const Node& node, const LiveRows& live) {
    Tensors inputs;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const Tensor& input = node.inputs[index];
      const RowSet rows = live.of_input(node, index);
      inputs.push_back(rows.is_all()
                           ? whole(input)
                           : shaped(rows_of_value(input, rows), with_rows(input.shape(), 2, masks_.capacity(rows))));
    }
    const auto table = [&](const RowSet& rows, const Shape& shape) {
      return shaped(rows.is_all() ? ops::arange(elements_between(shape, 0, 2)) : places_of(rows).places,
                    {shape[0], shape[1]});
    };
    inputs.insert(inputs.begin() + 3,
                  {table(live.rows, node.inputs[0].shape()), table(live.keys, node.inputs[1].shape())});
    const prim::DotProductAttention& op = *attention_of(node);
    return node.outputs.size() == 1 ? record(PackedAttention{op, true}, inputs)
                                    : record(PackedAttentionGrad{op, true}, inputs);
  }

  const Graph& graph_;
  const Producers& producers_;
  const RowMasks& masks_;
  detail::Trace trace_{detail::Trace::Kind::compiler};
  std::vector<bool> is_recorded_;
  /// By the values of the old graph.
  std::unordered_map<const void*, Value> values_;
  std::map<Key, Tensor> copies_;
  /// By the values of the new graph.
  std::map<std::pair<const void*, Ints>, Tensor> reshapes_;
  std::map<const void*, Tensor> cuts_;
  std::map<RowSet::Literal, Tensor> flags_;
  std::map<RowSet, Places> places_;
  std::map<std::pair<RowSet, RowSet>, Tensor> moves_;
};

}  // namespace

std::optional<Graph> pack_live_rows(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return is_dense_product(*node.op); })) return {};
  const Producers producers(graph);
  RowMasks masks(graph, producers);
  const std::vector<LiveRows> live = find_live_rows(graph, producers, masks);
  if (std::ranges::none_of(live, &LiveRows::is_packed)) return {};
  return Packer(graph, producers, masks).run(live);
}

}  // namespace lamina::cpu
