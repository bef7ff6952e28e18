// Convolutions and pools. ONNX has their channels first.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "base/lists.h"
#include "onnx/rules.h"
#include "ops/arrange.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/pool.h"

namespace lamina::detail {
namespace {

Ints onnx_kernel_order(int rank) { return joined(Ints{rank - 1, rank - 2}, own_order(rank - 2)); }

/// The zeros before each space axis and then those after each, as ONNX lists them. Nothing if they depend on an open
/// length.
std::optional<Ints> fixed_pads(const prim::Window& window, const Shape& input) {
  const size_t count = window.sizes.size();
  Ints pads(2 * count);
  for (size_t axis = 0; axis < count; ++axis) {
    const Dim length = input[axis + 1];
    const int64_t stride = window.strides[axis], extent = window.extent(axis);
    if (window.same && !length.known() && stride > 1 && extent > 1) return {};
    const int64_t skipped = length.known() ? (length + stride - 1) % stride : 0;
    const int64_t total = window.same ? std::max<int64_t>(extent - 1 - skipped, 0) : window.given_padding(axis);
    pads[axis] = window.padding.empty() ? total / 2 : window.padding[2 * axis];
    pads[count + axis] = total - pads[axis];
  }
  return pads;
}

/// Whether runtimes take `auto_pad` for `same`. They have none with a dilation, and crop where windows leave gaps.
bool suits_auto_pad(const prim::Window& window) {
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    if (window.dilations[axis] > 1 || window.sizes[axis] < window.strides[axis]) return false;
  }
  return true;
}

/// Pads `x` for `same`, by the lengths that it has when the graph runs.
std::string padded_as_it_runs(OnnxTranslator& out, const std::string& x, const prim::Window& window,
                              const std::string& fill) {
  Ints reaches(2);
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) reaches.push_back(window.extent(axis) - 1);
  const std::string last = out.add("Sub", {out.add("Shape", {x}), out.length(1)});
  const std::string skipped = out.add("Mod", {last, out.integers(joined(Ints{1, 1}, window.strides))});
  const std::string total = out.add("Max", {out.add("Sub", {out.integers(reaches), skipped}), out.length(0)});
  const std::string before = out.add("Div", {total, out.length(2)});
  return out.add("Pad", {x, out.add("Concat", {before, out.add("Sub", {total, before})}, {{"axis", 0}}), fill});
}

/// Takes the borders of `value` that a layer has joined to the space axes of `x` into `pads`, and gives what they
/// surround.
Tensor without_borders(const OnnxTranslator& out, const Tensor& x, double value, Ints& pads) {
  const Node* joining = out.maker<prim::Concatenate>(x);
  if (joining == nullptr) return x;
  const int axis = x.shape().axis(joining->op->as<prim::Concatenate>()->axis);
  const auto is_border = [&](const Tensor& piece) {
    const Node* broadcast = out.maker<prim::BroadcastTo>(piece);
    if (broadcast == nullptr || !piece.shape()[axis].known()) return false;
    const Tensor& fill = broadcast->inputs[0];
    return fill.concrete() && fill.rank() == 0 && fill.item<double>() == value;
  };
  const Tensors& pieces = joining->inputs;
  if (axis == 0 || axis == x.rank() - 1 || std::ranges::count_if(pieces, is_border) + 1 != std::ssize(pieces)) return x;
  const auto inner = std::ranges::find_if_not(pieces, is_border);
  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
    if (piece != inner) pads[axis - 1 + (piece < inner ? 0 : pads.size() / 2)] += piece->shape()[axis];
  }
  return without_borders(out, *inner, value, pads);
}

void write_conv(OnnxTranslator& out, const Node& node, const prim::Window& window) {
  const Tensor &x = node.inputs[0], &kernel = node.inputs[1];
  require(x.shape().back().known(), "ONNX needs a known number of channels, got shape {}.", x.shape());
  const Ints order = channels_first_order(x.rank());
  OnnxAttributes attributes = {{"kernel_shape", window.sizes},
                               {"strides", window.strides},
                               {"dilations", window.dilations},
                               {"group", x.shape().back() / kernel.shape().end()[-2]}};
  std::string input;
  if (std::optional<Ints> pads = fixed_pads(window, x.shape())) {
    input = out.name_of(without_borders(out, x, 0, *pads), order);
    attributes.emplace_back("pads", *pads);
  } else if (suits_auto_pad(window)) {
    input = out.name_of(x, order);
    attributes.emplace_back("auto_pad", "SAME_UPPER");
  } else {
    input = padded_as_it_runs(out, out.name_of(x, order), window, out.scalar(0, x.dtype()));
  }
  out.set(node.outputs[0], out.add("Conv", {input, out.name_of(kernel, onnx_kernel_order(x.rank()))}, attributes),
          order);
}

void write_conv_transpose(OnnxTranslator& out, const Node& node, const prim::ConvTranspose& op) {
  const Tensor& x = node.inputs[0];
  const Ints order = channels_first_order(x.rank());
  const OnnxNames inputs = {out.name_of(x, order), out.name_of(node.inputs[1], onnx_kernel_order(x.rank()))};
  const OnnxAttributes attributes = {{"kernel_shape", op.window.sizes},
                                     {"strides", op.window.strides},
                                     {"dilations", op.window.dilations},
                                     {"pads", fixed_pads(op.window, x.shape()).value_or(Ints())},
                                     {"output_padding", op.leftover}};
  out.set(node.outputs[0], out.add("ConvTranspose", inputs, attributes), order);
}

/// A border that never wins is a MaxPool's own padding, as long as no window lies wholly in it. It holds zeros after a
/// ReLU, or else the least float.
Tensor without_least_borders(const OnnxTranslator& out, const Tensor& x, const prim::Window& window, Ints& pads) {
  Ints wider = pads;
  Tensor inner = without_borders(out, x, 0, wider);
  if (out.maker<prim::Relu>(inner) == nullptr) {
    wider = pads;
    inner = without_borders(out, x, -FLT_MAX, wider);
  }
  for (size_t i = 0; i < wider.size(); ++i) {
    if (wider[i] >= window.sizes[i % window.sizes.size()]) return x;
  }
  pads = wider;
  return inner;
}

/// A zero that makes the run fail if `input`, which holds `x` without the borders in `pads`, is shorter than the
/// window. Runtimes refuse that for a convolution, but answer for a pool. Nothing if no length can be too short.
std::optional<std::string> zero_if_window_fits(OnnxTranslator& out, const Tensor& x, const std::string& input,
                                               const prim::Window& window, const Ints& pads) {
  const size_t count = window.sizes.size();
  Ints least(2 + count);
  for (size_t axis = 0; axis < count; ++axis) {
    if (!window.same && !x.shape()[axis + 1].known())
      least[2 + axis] = window.extent(axis) - pads[axis] - pads[count + axis];
  }
  if (std::ranges::max(least) <= 1) return {};
  const std::string is_short =
      out.cast(out.add("Less", {out.add("Shape", {input}), out.integers(least)}), DType::int64);
  const OnnxNames inputs = {out.constant(tensor({0.0}, x.dtype())),
                            out.add("ReduceMax", {is_short}, {{"axes", Ints{0}}})};
  // ONNX can fail only by an index out of range, and a runtime's error names the node.
  const std::string scope = std::exchange(out.scope, out.scope + "the input is shorter than the window/");
  const std::string zero = out.add("Gather", inputs, {{"axis", 0}});
  out.scope = scope;
  return zero;
}

void write_pool(OnnxTranslator& out, const Node& node, const prim::Window& window, bool is_max) {
  const Tensor& x = node.inputs[0];
  const Ints order = channels_first_order(x.rank());
  std::optional<Ints> pads = fixed_pads(window, x.shape());
  const std::string input = out.name_of(is_max && pads ? without_least_borders(out, x, window, *pads) : x, order);
  OnnxAttributes attributes = {{"kernel_shape", window.sizes}, {"strides", window.strides}};
  const auto pooled = [&](const std::string& values) {
    return out.add(is_max ? "MaxPool" : "AveragePool", {values}, attributes);
  };
  if (pads || suits_auto_pad(window)) {
    attributes.push_back(pads ? OnnxAttribute("pads", *pads) : OnnxAttribute("auto_pad", "SAME_UPPER"));
    const std::optional<std::string> zero = pads ? zero_if_window_fits(out, x, input, window, *pads) : std::nullopt;
    return out.set(node.outputs[0], zero ? out.add("Add", {pooled(input), *zero}) : pooled(input), order);
  }
  const std::string fill = out.scalar(is_max ? -HUGE_VAL : 0, x.dtype());
  std::string y = pooled(padded_as_it_runs(out, input, window, fill));
  if (!is_max) {
    // An average leaves the padding out.
    const std::string ones = out.add("Expand", {out.scalar(1, x.dtype()), out.add("Shape", {input})});
    y = out.add("Div", {y, pooled(padded_as_it_runs(out, ones, window, fill))});
  }
  out.set(node.outputs[0], y, order);
}

}  // namespace

Ints channels_first_order(int rank) { return joined(Ints{0, rank - 1}, part(own_order(rank - 1), 1)); }

bool write_window(OnnxTranslator& out, const Node& node) {
  if (const auto* conv = node.op->as<prim::Conv>()) {
    write_conv(out, node, conv->window);
  } else if (const auto* transposed = node.op->as<prim::ConvTranspose>()) {
    write_conv_transpose(out, node, *transposed);
  } else if (const auto* max = node.op->as<prim::MaxPool>()) {
    write_pool(out, node, max->window, true);
  } else if (const auto* average = node.op->as<prim::AveragePool>()) {
    write_pool(out, node, average->window, false);
  } else {
    return false;
  }
  return true;
}

}  // namespace lamina::detail
