// Plans the kernels of kernels/picture.h.

#include "ops/picture.h"

#include "backends/cuda/backend.h"
#include "backends/cuda/ops.h"
#include "backends/cuda/source.h"

namespace lamina::cuda {
namespace {

Shapes picture_shapes(const KernelRequest& request, const Shape& from, const Shape& to) {
  return Shapes(request)
      .count("height", from[1])
      .count("width", from[2])
      .count("out_height", to[1])
      .count("out_width", to[2])
      .count("channels", to[3]);
}

template <class Resize>
Kernel plan_resize(const Resize& op, const KernelRequest& request) {
  const prim::PictureShares shares = prim::shares_of(op, request.inputs[0].shape);
  std::vector<detail::Buffer> tables;
  std::vector<uint64_t> addresses;
  const auto upload = [&](const auto& values) {
    tables.push_back(open().uploaded(values.data(), std::span(values).size_bytes()));
    addresses.push_back(reinterpret_cast<uint64_t>(tables.back().get()));
  };
  for (const prim::Shares* axis : {&shares.rows, &shares.columns}) {
    Ints starts = {0};
    std::vector<prim::Share> all;
    for (const std::vector<prim::Share>& of_position : *axis) {
      all.insert(all.end(), of_position.begin(), of_position.end());
      starts.push_back(std::ssize(all));
    }
    upload(starts);
    upload(all);
  }
  Launches launches = one_loop(request, picture_shapes(request, request.inputs[0].shape, request.outputs[0].shape),
                               "Resize<Shapes>", addresses);
  launches.tables = std::move(tables);
  return launching(launches, request);
}

Shapes warp_shapes(const KernelRequest& request, const prim::Sampling& how, const Shape& from, const Shape& to) {
  return picture_shapes(request, from, to)
      .flag("is_nearest", how.interpolation == "nearest")
      .member(format_text("static constexpr Fill fill = Fill::{};", how.fill_mode));
}

Kernel plan_warp(const prim::Warp& op, const KernelRequest& request) {
  const Shapes shapes = warp_shapes(request, op.how, request.inputs[0].shape, request.outputs[0].shape)
                            .member(format_text("static double fill_value() {{ return {}; }}",
                                                literal(tensor(op.fill_value, DType::float64))));
  return launching(one_loop(request, shapes, "Warp<Shapes>"), request);
}

Kernel plan_warp_grad(const prim::WarpGrad& op, const KernelRequest& request) {
  const Shape& dy = request.inputs[0].shape;
  const Launch launch = loop_launch(warp_shapes(request, op.how, op.input_shape, dy).text(),
                                    {{"WarpGrad<Shapes>", dy[0] * dy[3]}}, scratch_slot(request) + 1);
  return launching({.steps = {launch}, .clears_output = true}, request);
}

}  // namespace

void add_picture_kernels(KernelTable& table) {
  table.add<prim::Resize>(plan_resize<prim::Resize>);
  table.add<prim::ResizeGrad>(plan_resize<prim::ResizeGrad>);
  table.add<prim::Warp>(plan_warp);
  table.add<prim::WarpGrad>(plan_warp_grad);
}

}  // namespace lamina::cuda
