// Resizing pictures: with ONNX's Resize where that does the same, and else along one axis after the other.

#include <lamina/graph/ops.h>

#include <algorithm>

#include "onnx/rules.h"
#include "ops/arrange.h"
#include "ops/picture.h"

namespace lamina::detail {
namespace {

OnnxAttributes repeating_attributes() {
  return {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}};
}

/// The attributes with which ONNX's Resize does the same, if there are any.
std::optional<OnnxAttributes> resize_attributes(const prim::Resampling& how, const Shape& input) {
  const bool multiplies = how.fit == "multiply";
  if (!multiplies && how.fit != "stretch") return {};
  if (multiplies && how.interpolation == "nearest") return repeating_attributes();
  const auto reaches = [&](int axis) { return input[axis + 1].known() && input[axis + 1] <= how.size[axis]; };
  const bool grows = multiplies || (reaches(0) && reaches(1));
  if (how.interpolation == "bilinear" && (grows || !how.antialias)) return OnnxAttributes{{"mode", "linear"}};
  // ONNX Runtime moves the channels last by itself, and then cannot shrink with this mode.
  if (how.interpolation != "bicubic" || !grows) return {};
  return OnnxAttributes{{"mode", "cubic"}, {"cubic_coeff_a", -0.5F}, {"exclude_outside", 1}};
}

/// If `y` repeats each value of another tensor along some axes, this gives that tensor, and multiplies `factors`.
/// UpSampling adds an axis, broadcasts along it, and merges it with the one before.
Tensor before_repeating(const OnnxTranslator& out, const Node* merging, const Tensor& y, std::vector<float>& factors) {
  const Node* copying = merging != nullptr ? out.maker<prim::BroadcastTo>(merging->inputs[0]) : nullptr;
  const Node* expanding = copying != nullptr ? out.maker<prim::Reshape>(copying->inputs[0]) : nullptr;
  if (expanding == nullptr) return y;
  const Tensor& x = expanding->inputs[0];
  const Shape& copies = copying->outputs[0].shape();
  for (int axis = 0; x.rank() == y.rank() && copies.rank() == x.rank() + 1 && axis < x.rank(); ++axis) {
    const Dim times = copies[axis + 1];
    Shape shape = x.shape(), merged = x.shape();
    merged[axis] = y.shape()[axis];
    shape.insert(shape.begin() + axis + 1, 1);
    if (!times.known() || times == 0 || merged != y.shape() || shape != expanding->outputs[0].shape()) continue;
    shape[axis + 1] = times;
    if (shape != copies) continue;
    factors[axis] *= static_cast<float>(int64_t{times});
    return before_repeating(out, out.maker<prim::Reshape>(x), x, factors);
  }
  return y;
}

/// Between convolutions, a Resize spares the two transposes that a Reshape would need.
bool write_repeating(OnnxTranslator& out, const Node& node) {
  const Tensor& y = node.outputs[0];
  std::vector<float> factors(y.rank(), 1), scales;
  const Tensor x = before_repeating(out, &node, y, factors);
  if (x.identity() == y.identity() || y.dtype() != DType::float32 || y.rank() < 3) return false;
  const Ints order = channels_first_order(y.rank());
  if (out.order_of(x) != order || factors.front() != 1 || factors.back() != 1) return false;
  for (const int64_t axis : order) scales.push_back(factors[axis]);
  const OnnxNames inputs = {out.name_of(x, order), "", out.constant(tensor(scales, {scales.size()}))};
  out.set(y, out.add("Resize", inputs, repeating_attributes()), order);
  return true;
}

Tensor taken_along(const Tensor& x, const Tensor& places, int axis) {
  return ops::moveaxis(ops::gather(ops::moveaxis(x, axis, 0), places), 0, axis);
}

Tensor multiplied_along(const Tensor& x, const Tensor& matrix, int axis) {
  return ops::moveaxis(ops::matmul(ops::moveaxis(x, axis, -1), matrix), -1, axis);
}

Tensor resized_by_shares(const Tensor& x, const prim::Shares& shares, int axis) {
  if (std::ranges::all_of(shares, [](const auto& own) { return own.size() == 1 && own[0].weight == 1; })) {
    std::vector<int32_t> places;
    for (const std::vector<prim::Share>& own : shares) places.push_back(static_cast<int32_t>(own[0].source));
    return taken_along(x, tensor(places, {places.size()}), axis);
  }
  const int64_t length = x.shape()[axis];
  std::vector<double> weights(length * shares.size());
  for (size_t place = 0; place < shares.size(); ++place) {
    for (const prim::Share& share : shares[place]) weights[share.source * shares.size() + place] += share.weight;
  }
  return multiplied_along(x, ops::cast(tensor(weights, {length, shares.size()}), x.dtype()), axis);
}

/// In float32, as the kernels, since its rounding decides where a center lies between two pixels.
Tensor resized_to_nearest(const Tensor& x, int64_t size, int axis) {
  const Tensor length = ops::size(x, axis, DType::float32);
  const Tensor centers = (ops::arange(size, DType::float32) + 0.5) * (length / static_cast<double>(size));
  return taken_along(x, ops::cast(ops::minimum(centers, length - 1), DType::int32), axis);
}

/// The bilinear or bicubic shares of ops/picture_geometry.cpp, for a length that is known only when the graph runs.
Tensor resized_by_filter(const Tensor& x, const prim::Resampling& how, int axis) {
  const int64_t size = how.size[axis - 1];
  const Tensor step = ops::size(x, axis, DType::float64) / static_cast<double>(size);
  const Tensor centers = (ops::arange(size, DType::float64) + 0.5) * step - 0.5;
  Tensor d = ops::abs(ops::expand_dims(ops::arange(x.shape()[axis], DType::float64), 1) - centers);
  if (how.antialias) d /= ops::maximum(step, 1);
  d = ops::cast(d, x.dtype());
  Tensor weights = ops::relu(1 - d);
  if (how.interpolation == "bicubic")
    weights = ops::where(d < 1, 1 + d * d * (1.5 * d - 2.5), -0.5 * (d - 1) * ops::square(ops::minimum(d - 2, 0)));
  return multiplied_along(x, weights / ops::sum(weights, {.axis = 0}), axis);
}

}  // namespace

Tensor resized_axis_by_axis(const prim::Resize& op, const Tensor& x) {
  const prim::Resampling& how = op.how;
  if (x.shape()[1].known() && x.shape()[2].known()) {
    const prim::PictureShares shares = prim::shares_of(op, x.shape());
    return resized_by_shares(resized_by_shares(x, shares.rows, 1), shares.columns, 2);
  }
  const bool is_nearest = how.interpolation == "nearest";
  require(how.fit == "stretch" && (is_nearest || how.interpolation == "bilinear" || how.interpolation == "bicubic"),
          "ONNX can resize in this way only from a known height and width. Give the model's input a fixed size.");
  if (is_nearest) return resized_to_nearest(resized_to_nearest(x, how.size[0], 1), how.size[1], 2);
  return resized_by_filter(resized_by_filter(x, how, 1), how, 2);
}

bool write_resize(OnnxTranslator& out, const Node& node) {
  if (node.op->as<prim::Reshape>() != nullptr) return write_repeating(out, node);
  const auto* op = node.op->as<prim::Resize>();
  if (op == nullptr) return false;
  const Tensor& x = node.inputs[0];
  const std::optional<OnnxAttributes> attributes = resize_attributes(op->how, x.shape());
  if (!attributes) return false;
  const Ints order = channels_first_order(4), &size = op->how.size;
  OnnxNames inputs = {out.name_of(x, order), "", ""};
  if (op->how.fit == "multiply") {
    inputs[2] = out.constant(tensor({1, 1, static_cast<double>(size[0]), static_cast<double>(size[1])}));
  } else {
    inputs.push_back(out.lengths({x.shape()[0], x.shape()[3], size[0], size[1]}));
  }
  out.set(node.outputs[0], out.add("Resize", inputs, *attributes), order);
  return true;
}

}  // namespace lamina::detail
