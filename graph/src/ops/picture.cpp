#include "ops/picture.h"

#include "ops/checks.h"

namespace lamina::prim {
namespace {

void require_pictures(const Shape& shape, std::string_view op) {
  require(shape.rank() == 4 && shape[1] != 0 && shape[2] != 0,
          "{} needs pictures of shape (batch, height, width, channels) that have pixels, got {}.", op, shape);
}

void require_gradient(const Shape& dy, const Spec& output, std::string_view op) {
  require(compatible(dy, output.shape), "{}'s output has shape {}, but its gradient has {}.", op, output.shape, dy);
}

}  // namespace

Spec Resize::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 1, name);
  Shape shape = inputs[0].shape;
  require_pictures(shape, name);
  const auto is_length = [](int64_t length) { return length > 0 && length <= INT32_MAX; };
  require(how.size.size() == 2 && std::all_of(how.size.begin(), how.size.end(), is_length),
          "resize needs a height and a width, positive and below 2^31, got [{}].", how.size);
  for (const int axis : {1, 2})
    shape[axis] = Shape{how.fit == "multiply" ? shape[axis] : Dim(1), how.size[axis - 1]}.elements();
  return {shape, dtype};
}
Tensors Resize::vjp(const Backward& backward) const {
  return record(ResizeGrad{how, backward.x().shape()}, {backward.dy()});
}

Spec ResizeGrad::infer(const Specs& inputs) const {
  Spec result{input_shape, common_float(inputs, 1, name)};
  require_gradient(inputs[0].shape, Resize{how}.infer({result}), Resize::name);
  return result;
}
Tensors ResizeGrad::vjp(const Backward& backward) const { return record(Resize{how}, {backward.dy()}); }

Spec Warp::infer(const Specs& inputs) const {
  const DType dtype = common_float(inputs, 2, name);
  const Shape& x = inputs[0].shape;
  require_pictures(x, name);
  require(size.rank() == 2, "warp needs a height and a width, got {}.", size);
  require(compatible(inputs[1].shape, {x[0], 6}), "warp needs 6 numbers for each of the pictures {}, got {}.", x,
          inputs[1].shape);
  return {{x[0], size[0], size[1], x[3]}, dtype};
}
Tensors Warp::vjp(const Backward& backward) const {
  return {record(WarpGrad{how, backward.x().shape()}, {backward.dy(), backward.x(1)}), {}};
}

Spec WarpGrad::infer(const Specs& inputs) const {
  Spec result{input_shape, common_float(inputs, 2, name)};
  const Shape& dy = inputs[0].shape;
  require_pictures(dy, name);
  require_gradient(dy, Warp{how, {dy[1], dy[2]}}.infer({result, inputs[1]}), Warp::name);
  return result;
}
Tensors WarpGrad::vjp(const Backward& backward) const {
  const Shape& dy = backward.x().shape();
  return {record(Warp{how, {dy[1], dy[2]}}, {backward.dy(), backward.x(1)}), {}};
}

void add_picture_ops(Registry<OpPtr>& registry) { register_ops<Resize, ResizeGrad, Warp, WarpGrad>(registry); }

}  // namespace lamina::prim
