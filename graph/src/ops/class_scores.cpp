#include "ops/class_scores.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "ir/trace.h"
#include "ops/arrange.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/projected_cross_entropy.h"
#include "ops/promote.h"
#include "ops/stored_products.h"

namespace lamina::detail {
namespace {

/// With fewer classes, the logits are no larger than other values of a model.
constexpr int64_t least_projected_classes = 2048;

/// Reads `logits = rows · table * scales + bias` from a trace, from the end backwards.
class Projection {
 public:
  Projection(const Trace& trace, const Tensor& logits) : trace_(trace), classes_(logits.shape().back()) {
    std::optional<Node> node = maker_of(logits);
    if (node && node->op->as<prim::Add>() != nullptr) {
      if (is_per_class(node->inputs[0])) std::swap(node->inputs[0], node->inputs[1]);
      node = take_per_class(*node, bias_);
    }
    if (node && (node->op->as<prim::Divide>() != nullptr || node->op->as<prim::Multiply>() != nullptr)) {
      divides_ = node->op->as<prim::Divide>() != nullptr;
      node = take_per_class(*node, scales_);
    }
    if (node && node->outputs[0].rank() == 2) read_product(*node);
  }

  bool is_found() const { return rows_.defined(); }

  /// `places` is the shape of the logits without their classes.
  ClassScores scores(const Shape& places, const Tensor& labels, const Tensor& counts) const {
    Tensor rows = rows_;
    if (quantizes_) {
      const Tensors quantized = record(prim::QuantizeRows{}, {ops::stop_gradient(rows)});
      rows = rows + ops::stop_gradient(ops::cast(quantized[0], DType::float32) / quantized[1] - rows);
    }
    Shape shape = places;
    shape.push_back(rows.shape()[1]);
    Tensors inputs = {ops::reshape(rows, shape), ops::broadcast_to(counts, places),
                      ops::reshape(prim::as_indices(labels), places), table_};
    if (scales_.defined()) inputs.push_back(ops::reshape(divides_ ? 1 / scales_ : scales_, {classes_}));
    if (bias_.defined()) inputs.push_back(ops::reshape(bias_, {classes_}));
    const Tensors outputs =
        record(prim::ProjectedCrossEntropy{is_transposed_, scales_.defined(), bias_.defined()}, inputs);
    return {outputs[0], outputs[1]};
  }

 private:
  std::optional<Node> producer_of(const Tensor& value) const {
    const std::vector<Node>& nodes = trace_.nodes();
    const auto found = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node& node) {
      return node.outputs.size() == 1 && node.outputs[0].identity() == value.identity();
    });
    return found != nodes.rend() ? std::optional(*found) : std::nullopt;
  }

  /// It looks through reshapes that keep the classes in the last axis.
  std::optional<Node> maker_of(const Tensor& value) const {
    if (value.rank() == 0 || value.shape().back() != classes_) return {};
    std::optional<Node> node = producer_of(value);
    return node && node->op->as<prim::Reshape>() != nullptr ? maker_of(node->inputs[0]) : node;
  }

  bool is_per_class(const Tensor& value) const {
    return value.rank() > 0 && value.shape().back() == classes_ && value.shape().elements() == classes_;
  }

  /// Gives the maker of the first operand, if the second has a value for each class.
  std::optional<Node> take_per_class(const Node& node, Tensor& vector) const {
    if (!is_per_class(node.inputs[1])) return {};
    vector = node.inputs[1];
    return maker_of(node.inputs[0]);
  }

  void read_product(const Node& node) {
    if (const auto* plain = node.op->as<prim::MatMul>(); plain != nullptr && !plain->transpose_a) {
      is_transposed_ = plain->transpose_b;
    } else if (const auto* widening = node.op->as<prim::WideningMatMul>()) {
      is_transposed_ = widening->transpose_b;
    } else if (const auto* int8 = node.op->as<prim::Int8MatMul>(); int8 != nullptr && !scales_.defined()) {
      is_transposed_ = int8->transpose_b;
      scales_ = node.inputs[2];
      divides_ = quantizes_ = true;
    } else {
      return;
    }
    table_ = node.inputs[1];
    if (!table_.shape().known() || table_.shape().elements() == 0) return;
    rows_ = node.inputs[0];
    const std::optional<Node> maker = producer_of(table_);
    if (const auto* turn = maker ? maker->op->as<prim::Transpose>() : nullptr; turn != nullptr && turn->axes[0] == 1) {
      table_ = maker->inputs[0];
      is_transposed_ = !is_transposed_;
    }
  }

  const Trace& trace_;
  Dim classes_;
  Tensor rows_, table_, scales_, bias_;
  bool is_transposed_ = false, divides_ = false, quantizes_ = false;
};

}  // namespace

std::optional<ClassScores> scores_from_product(const Tensor& logits, const Tensor& labels, const Tensor& counts) {
  const Trace* trace = Trace::active();
  if (trace == nullptr || logits.dtype() != DType::float32 || logits.rank() < 2 || !logits.shape().back().known() ||
      logits.shape().back() < least_projected_classes)
    return {};
  const Projection projection(*trace, logits);
  if (!projection.is_found()) return {};
  return projection.scores(prim::without_last(logits.shape()), labels,
                           counts.defined() ? counts : tensor(1, DType::boolean));
}

}  // namespace lamina::detail
