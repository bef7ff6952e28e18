// LSTM and GRU. A pass that ONNX's own nodes cannot make, such as a masked one, decomposes into a Scan.

#include <lamina/graph/ops.h>

#include <algorithm>

#include "onnx/rules.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/recurrence.h"

namespace lamina::detail {
namespace {

using prim::Recurrence;

/// A Recurrence takes `sequence · kernel + bias`, and ONNX takes the three.
struct InputProjection {
  Tensor sequence, kernel, bias;
};

std::optional<InputProjection> projection_of(const OnnxTranslator& out, Tensor projected) {
  const Shape shape = projected.shape();
  Tensor bias = ops::zeros({shape[2]});
  if (const Node* sum = out.maker<prim::Add>(projected)) {
    projected = sum->inputs[0];
    bias = sum->inputs[1];
  }
  const Node* steps = out.maker<prim::Reshape>(projected);
  const Node* product = steps != nullptr ? out.maker<prim::MatMul>(steps->inputs[0]) : nullptr;
  const Node* rows = product != nullptr ? out.maker<prim::Reshape>(product->inputs[0]) : nullptr;
  if (rows == nullptr) return {};
  const Tensor &sequence = rows->inputs[0], &kernel = product->inputs[1];
  const auto& transposes = *product->op->as<prim::MatMul>();
  if (transposes.transpose_a || transposes.transpose_b || !kernel.concrete() || kernel.rank() != 2) return {};
  const bool fits = sequence.shape() == Shape{shape[0], shape[1], kernel.shape()[0]} && kernel.shape()[1] == shape[2] &&
                    bias.concrete() && bias.shape() == Shape{shape[2]};
  if (!fits) return {};
  return InputProjection{sequence, kernel, bias};
}

/// Keras orders an LSTM's gates as input, forget, cell, output, and ONNX as input, output, forget, cell.
Tensor with_onnx_gates(const Recurrence& op, const Tensor& weights) {
  if (!op.is_lstm()) return weights;
  const Tensors gates = record(prim::Split{weights.rank() - 1, Shape(4, weights.shape().back() / 4)}, {weights});
  return ops::concatenate({gates[0], gates[3], gates[1], gates[2]}, -1);
}

}  // namespace

bool write_recurrence(OnnxTranslator& out, const Node& node) {
  const auto* op = node.op->as<Recurrence>();
  if (op == nullptr) return false;
  const Tensors &inputs = node.inputs, &outputs = node.outputs;
  const Tensor &recurrent_kernel = inputs[Recurrence::recurrent_kernel], &second = inputs[Recurrence::second];
  const auto is_needed = [&](const Tensor& output) { return out.is_needed(output); };
  if (inputs.size() > Recurrence::mask || recurrent_kernel.dtype() != DType::float32 || !recurrent_kernel.concrete() ||
      !(op->is_lstm() || second.concrete()) ||
      std::any_of(outputs.begin() + Recurrence::earlier_states, outputs.begin() + Recurrence::last_state, is_needed))
    return false;
  const std::optional<InputProjection> projection = projection_of(out, inputs[Recurrence::projected]);
  if (!projection) return false;

  // ONNX has the time first, and an axis for the direction.
  const auto matrix = [&](const Tensor& kernel) {
    return out.constant(ops::expand_dims(ops::transpose(with_onnx_gates(*op, kernel)), 0));
  };
  const auto first = [&](const Tensor& state) { return out.add("Unsqueeze", {out.name_of(state), out.integers({0})}); };
  const Tensor bias = with_onnx_gates(*op, projection->bias);
  const Tensor biases = ops::concatenate({bias, op->is_lstm() ? ops::zeros_like(bias) : second});
  const Ints time_first = {1, 0, 2};
  OnnxNames names = {out.name_of(projection->sequence, time_first),
                     matrix(projection->kernel),
                     matrix(recurrent_kernel),
                     out.constant(ops::expand_dims(biases, 0)),
                     "",
                     first(inputs[Recurrence::first_state])};
  OnnxAttributes attributes = {{"hidden_size", int64_t{recurrent_kernel.shape()[0]}},
                               {"direction", op->reverse ? "reverse" : "forward"}};
  if (op->is_lstm()) {
    names.push_back(first(second));
  } else {
    attributes.emplace_back("linear_before_reset", 1);
  }
  const OnnxNames results = out.add_several(op->is_lstm() ? 3 : 2, op->is_lstm() ? "LSTM" : "GRU", names, attributes);
  out.set(outputs[Recurrence::states], out.add("Squeeze", {results[0], out.integers({1})}), time_first);
  for (size_t i = 1; i < results.size(); ++i)
    out.set(outputs[Recurrence::last_state + i - 1], out.add("Squeeze", {results[i], out.integers({0})}));
  return true;
}

}  // namespace lamina::detail
