// Ops that reduce, normalize or sort along some axes.

#include <algorithm>

#include "onnx/rules.h"
#include "ops/along_last.h"
#include "ops/layer_norm.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace lamina::detail {
namespace {

/// Where `axes` lie in a value of this order, and the order of the others once they are gone.
struct ReducedAxes {
  Ints places, order;

  ReducedAxes(const Ints& axes, const Ints& held_order) {
    for (const int64_t axis : held_order) {
      if (std::ranges::count(axes, axis) > 0) {
        places.push_back(place_of(axis, held_order));
      } else {
        order.push_back(axis - std::ranges::count_if(axes, [&](int64_t gone) { return gone < axis; }));
      }
    }
  }
};

void write_reduction(OnnxTranslator& out, const Node& node, const Ints& axes) {
  if (axes.empty()) return out.set_same(node.outputs[0], node.inputs[0]);
  const HeldAs x = out.held(node.inputs[0]);
  const ReducedAxes reduced(axes, x.order);
  std::string y;
  if (node.op->as<prim::Sum>() != nullptr) {
    y = out.add("ReduceSum", {x.name, out.integers(reduced.places)}, {{"keepdims", 0}});
  } else if (node.op->as<prim::Max>() != nullptr) {
    y = out.add("ReduceMax", {x.name}, {{"axes", reduced.places}, {"keepdims", 0}});
  } else {
    y = out.cast(out.add("ArgMax", {x.name}, {{"axis", reduced.places[0]}, {"keepdims", 0}}), DType::int32);
  }
  out.set(node.outputs[0], y, reduced.order);
}

void write_sort(OnnxTranslator& out, const Node& node, const prim::Sort& op) {
  const OnnxNames sorted =
      out.add_several(2, "TopK", {out.name_of(node.inputs[0]), out.lengths({node.outputs[0].shape().back()})},
                      {{"largest", op.descending}});
  out.set(node.outputs[0], sorted[0]);
  out.set(node.outputs[1], out.cast(sorted[1], DType::int32));
}

}  // namespace

bool write_along_axes(OnnxTranslator& out, const Node& node) {
  if (node.inputs.empty() || node.inputs[0].dtype() == DType::boolean) return false;
  const Op& op = *node.op;
  const Tensor& x = node.inputs[0];
  const Ints order = out.order_of(x);
  const int64_t last = place_of(x.rank() - 1, order);
  if (const auto* sum = op.as<prim::Sum>()) {
    write_reduction(out, node, sum->axes);
  } else if (const auto* max = op.as<prim::Max>()) {
    write_reduction(out, node, max->axes);
  } else if (op.as<prim::ArgMax>() != nullptr) {
    write_reduction(out, node, {x.rank() - 1});
  } else if (op.as<prim::Softmax>() != nullptr) {
    out.set(node.outputs[0], out.add("Softmax", {out.held(x).name}, {{"axis", last}}), order);
  } else if (const auto* running = op.as<prim::CumulativeSum>()) {
    const OnnxNames inputs = {out.held(x).name, out.length(last)};
    out.set(node.outputs[0], out.add("CumSum", inputs, {{"reverse", running->reverse}}), order);
  } else if (const auto* sort = op.as<prim::Sort>()) {
    write_sort(out, node, *sort);
  } else if (const auto* norm = op.as<prim::LayerNorm>();
             norm != nullptr && norm->centers && x.dtype() == DType::float32) {
    const OnnxNames inputs = {out.name_of(x), out.name_of(node.inputs[1]), out.name_of(node.inputs[2])};
    out.set(node.outputs[0], out.add("LayerNormalization", inputs, {{"epsilon", static_cast<float>(norm->epsilon)}}));
  } else {
    return false;
  }
  return true;
}

}  // namespace lamina::detail
