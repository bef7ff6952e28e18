#include "core/model/value_ranges.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>

#include <algorithm>
#include <unordered_map>

namespace lamina::detail {
namespace {

using Ranges = std::vector<ValueRange>;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, node.op->name()) != names.end();
}

ValueRange hull(std::span<const ValueRange> parts) {
  ValueRange all = {HUGE_VAL, -HUGE_VAL};
  for (const ValueRange& part : parts)
    all = {std::min(all.low, part.low), std::max(all.high, part.high), all.is_score || part.is_score};
  return all;
}

ValueRange negated(const ValueRange& x) { return {-x.high, -x.low, x.is_score}; }
ValueRange magnitude(const ValueRange& x) {
  return {std::max({x.low, -x.high, 0.0}), std::max(-x.low, x.high), x.is_score};
}
ValueRange added(const ValueRange& a, const ValueRange& b) {
  return {a.low + b.low, a.high + b.high, a.is_score || b.is_score};
}

ValueRange multiplied(const ValueRange& a, const ValueRange& b) {
  // An infinite bound is never reached, so 0 times it is 0.
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high, a.is_score || b.is_score};
}

ValueRange divided(const ValueRange& a, const ValueRange& b) {
  ValueRange result = multiplied(a, b.low >= 0 ? ValueRange{1 / b.high, 1 / std::abs(b.low)} : ValueRange());
  // To divide by a score normalizes, as in x / sum(x).
  result.is_score = a.is_score && !b.is_score;
  return result;
}

ValueRange summed(const Node& node, const ValueRange& x) {
  const Shape &from = node.inputs[0].shape(), &to = node.outputs[0].shape();
  const auto known_part = [](const Shape& shape) {
    double elements = 1;
    for (const Dim dim : shape) elements *= dim.known() ? static_cast<double>(dim.code()) : 1;
    return elements;
  };
  const auto open_axes = [](const Shape& shape) {
    return std::ranges::count_if(shape, [](Dim dim) { return !dim.known(); });
  };
  const double terms = known_part(from) / known_part(to);
  return multiplied(x, open_axes(from) == open_axes(to) ? ValueRange{terms, terms} : ValueRange{0, HUGE_VAL});
}

/// The range of a function of one operand. Functions that rise keep the order of their bounds.
std::optional<ValueRange> of_function(const Node& node, const ValueRange& x) {
  const std::string_view name = node.op->name();
  const auto rising = [&](double (*function)(double), bool is_score) {
    return ValueRange{function(x.low), function(x.high), is_score};
  };
  if (name == "negative") return negated(x);
  if (name == "abs") return magnitude(x);
  if (name == "relu") return rising([](double v) { return std::max(v, 0.0); }, x.is_score);
  if (name == "tanh") return rising([](double v) { return std::tanh(v); }, x.is_score);
  if (name == "expm1") return rising([](double v) { return std::expm1(v); }, x.is_score);
  if (name == "exp") return rising([](double v) { return std::exp(v); }, false);
  if (name == "sqrt") return rising([](double v) { return std::sqrt(std::max(v, 0.0)); }, false);
  if (name == "gelu") return ValueRange{.is_score = x.is_score};
  if (name == "softmax") return ValueRange{0, 1, false, node.outputs[0].shape().back()};
  if (is_one_of(node, {"size", "arange"})) return ValueRange{0, HUGE_VAL};
  if (name == "sign") return ValueRange{-1, 1};
  if (name == "sum") return summed(node, x);
  const prim::ElementwiseFacts* facts = prim::elementwise_facts(*node.op);
  if (facts != nullptr && std::isfinite(facts->low)) return ValueRange{facts->low, facts->high};
  return {};
}

class RangeAnalysis {
 public:
  explicit RangeAnalysis(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      const Ranges inputs = inputs_of(node, {}, 0);
      for (size_t i = 0; i < node.outputs.size(); ++i)
        values_[node.outputs[i].identity()] = {&node, i, result_of(node, i, inputs)};
    }
  }

  ValueRange range_of(const Tensor& value) const {
    if (value.dtype() == DType::boolean) return {0, 1};
    if (const auto found = values_.find(value.identity()); found != values_.end()) return found->second.range;
    if (!value.concrete() || value.shape().elements() == 0) return {};
    const auto [low, high] = std::ranges::minmax(value.to_vector<double>());
    return {low, high};
  }

 private:
  struct Value {
    const Node* producer;
    size_t output;
    ValueRange range;
  };
  /// What a branch of a `where` knows of the value that its condition has compared.
  struct Assumption {
    const TensorState* value = nullptr;
    ValueRange range = {};
  };

  const Node* producer_of(const Tensor& value) const {
    const auto found = values_.find(value.identity());
    return found != values_.end() ? found->second.producer : nullptr;
  }

  /// Goes back `depth` nodes to find the uses of the assumed value.
  ValueRange range_under(const Tensor& value, const Assumption& assumed, int depth) const {
    if (value.identity() == assumed.value) return assumed.range;
    const Node* node = producer_of(value);
    if (depth == 0 || node == nullptr || value.dtype() == DType::boolean) return range_of(value);
    return result_of(*node, values_.at(value.identity()).output, inputs_of(*node, assumed, depth - 1));
  }

  Ranges inputs_of(const Node& node, const Assumption& assumed, int depth) const {
    Ranges ranges;
    for (const Tensor& input : node.inputs) ranges.push_back(range_under(input, assumed, depth));
    if (node.op->name() == "where" && assumed.value == nullptr) narrow_branches(node, ranges);
    return ranges;
  }

  /// So that `where(x >= 6, 6, relu(x))`, and with it the hard sigmoid, is bounded.
  void narrow_branches(const Node& where, Ranges& ranges) const {
    constexpr int depth = 3;
    const Node* test = producer_of(where.inputs[0]);
    if (test == nullptr || !is_one_of(*test, {"less", "less_equal"})) return;
    const bool is_on_left = !test->inputs[0].concrete();
    const Tensor& compared = test->inputs[is_on_left ? 0 : 1];
    const ValueRange bound = range_of(test->inputs[is_on_left ? 1 : 0]);
    ValueRange below = range_of(compared), above = below;
    below.high = std::min(below.high, bound.high);
    above.low = std::max(above.low, bound.low);
    ranges[1] = range_under(where.inputs[1], {compared.identity(), is_on_left ? below : above}, depth);
    ranges[2] = range_under(where.inputs[2], {compared.identity(), is_on_left ? above : below}, depth);
  }

  /// Whether it cuts each row at a threshold of its own, as sparsemax does to get probabilities.
  bool cuts_at_row_threshold(const Node& node) const {
    const Node* shift = node.op->name() == "relu" ? producer_of(node.inputs[0]) : nullptr;
    if (shift == nullptr || shift->op->name() != "subtract") return false;
    const Tensor &values = shift->inputs[0], &threshold = shift->inputs[1];
    return range_of(threshold).is_score && threshold.rank() == values.rank() && threshold.shape() != values.shape();
  }

  ValueRange result_of(const Node& node, size_t output, const Ranges& inputs) const {
    ValueRange range = of_op(node, output, inputs);
    if (!(range.low <= range.high)) return {};
    range.is_score = range.is_score && !range.is_probability() && !cuts_at_row_threshold(node);
    return range;
  }

  static ValueRange of_op(const Node& node, size_t output, const Ranges& inputs) {
    if (const ReadVariable* read = as_read(*node.op)) return {.is_score = read->variable.role() == Role::weight};
    const ValueRange x = inputs.empty() ? ValueRange() : inputs[0];
    if (is_one_of(node, {"reshape", "transpose", "broadcast_to", "cast", "round_to", "snapshot", "ensure_shape",
                         "barrier", "stop_gradient", "dropout", "reverse_time"}))
      return x;
    if (is_one_of(node, {"slice", "split", "gather", "max", "max_pool", "average_pool", "resize", "warp"}))
      return {x.low, x.high, x.is_score};
    if (node.op->name() == "sort") return output == 0 ? ValueRange{x.low, x.high, x.is_score} : ValueRange{0, HUGE_VAL};
    if (node.op->name() == "cumulative_sum") return {x.low >= 0 ? 0 : -HUGE_VAL, HUGE_VAL, x.is_score};
    if (const std::optional<ValueRange> range = of_function(node, x)) return *range;
    if (is_one_of(node, {"matmul", "conv", "conv_transpose", "batch_norm", "layer_norm", "attention"})) {
      const ValueRange all = hull(inputs);
      return {all.low >= 0 && node.op->name() == "matmul" ? 0 : -HUGE_VAL, HUGE_VAL, all.is_score};
    }
    const std::string_view name = node.op->name();
    if (name == prim::Recurrence::name) {
      const bool is_state = output == prim::Recurrence::states || output == prim::Recurrence::last_state;
      return is_state ? ValueRange{-1, 1, true} : ValueRange();
    }
    if (name == "concatenate") return hull(inputs);
    if (name == "where") return hull(std::span(inputs).last(2));
    return inputs.size() == 2 ? of_two(node, x, inputs[1]) : ValueRange();
  }

  static ValueRange of_two(const Node& node, const ValueRange& a, const ValueRange& b) {
    const std::string_view name = node.op->name();
    const bool is_score = a.is_score || b.is_score;
    if (name == "add") return added(a, b);
    if (name == "subtract") return added(a, negated(b));
    if (name == "divide") return divided(a, b);
    if (name == "maximum") return {std::max(a.low, b.low), std::max(a.high, b.high), is_score};
    if (name == "minimum") return {std::min(a.low, b.low), std::min(a.high, b.high), is_score};
    if (name != "multiply") return {};
    if (node.inputs[0].identity() != node.inputs[1].identity()) return multiplied(a, b);
    const ValueRange square = multiplied(magnitude(a), magnitude(a));
    return {square.low, square.high};
  }

  std::unordered_map<const TensorState*, Value> values_;
};

}  // namespace

std::vector<ValueRange> output_ranges(const Graph& graph) {
  const RangeAnalysis analysis(graph);
  Ranges ranges;
  for (const Tensor& output : graph.outputs) ranges.push_back(analysis.range_of(output));
  return ranges;
}

}  // namespace lamina::detail
