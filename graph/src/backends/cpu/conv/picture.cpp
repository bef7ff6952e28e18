#include "ops/picture.h"

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/scratch.h"

namespace lamina::cpu {
namespace {

void add_scaled(const float* from, double weight, int64_t count, float* sums) {
  const auto factor = static_cast<float>(weight);
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * from[i];
}

/// A task blends source rows into one that stays in the cache, and then blends that row's pixels.
template <class Op>
Kernel plan_resize(const Op& op, const KernelRequest& request) {
  const Shape &from = request.inputs[0].shape, &to = request.outputs[0].shape;
  const int64_t channels = to[3], source_height = from[1], height = to[1];
  const int64_t source_row = from[2] * channels, result_row = to[2] * channels;
  const Schedule schedule(to[0] * height, 4 * (elements(request.inputs[0]) + elements(request.outputs[0])));
  ScratchLayout layout;
  const ScratchArray<float> blends = layout.add(source_row, schedule.workers());
  auto run = [=, shares = prim::shares_of(op, from)](const KernelArgs& args) {
    schedule.run([&](int64_t row, int worker) {
      const float* picture = args.in<float>(0) + row / height * source_height * source_row;
      float* blend = blends.in(args.scratch, worker);
      std::fill_n(blend, source_row, 0.0F);
      for (const prim::Share& y : shares.rows[row % height])
        add_scaled(picture + y.source * source_row, y.weight, source_row, blend);
      float* pixel = args.out<float>() + row * result_row;
      std::fill_n(pixel, result_row, 0.0F);
      for (const std::vector<prim::Share>& column : shares.columns) {
        for (const prim::Share& x : column) add_scaled(blend + x.source * channels, x.weight, channels, pixel);
        pixel += channels;
      }
    });
  };
  return {.run = std::move(run), .scratch_bytes = layout.bytes()};
}

int64_t warp_cycles(int64_t pixels, int64_t channels) { return pixels * (60 + 2 * channels); }

Kernel plan_warp(const prim::Warp& op, const KernelRequest& request) {
  const Shape &from = request.inputs[0].shape, &to = request.outputs[0].shape;
  const int64_t height = to[1], width = to[2], channels = to[3], picture_floats = elements_between(from, 1, 4);
  const Chunks rows(to[0] * height, warp_cycles(width, channels));
  const std::vector<float> fill(channels, static_cast<float>(op.fill_value));
  return {.run = [=, sampler = prim::Sampler(op.how, from)](const KernelArgs& args) {
    rows.run([&](int64_t first, int64_t count) {
      float* pixel = args.out<float>() + first * width * channels;
      std::fill_n(pixel, count * width * channels, 0.0F);
      for (int64_t row = first; row < first + count; ++row) {
        const int64_t image = row / height, y = row % height;
        const float* picture = args.in<float>(0) + image * picture_floats;
        for (int64_t x = 0; x < width; ++x, pixel += channels) {
          sampler.for_each_share(args.in<float>(1) + 6 * image, y, x, [&](int64_t source, double weight) {
            const bool is_fill = source == prim::Sampler::outside;
            add_scaled(is_fill ? fill.data() : picture + source * channels, weight, channels, pixel);
          });
        }
      }
    });
  }};
}

/// Any pixel may add to any other, so a task takes whole pictures.
Kernel plan_warp_grad(const prim::WarpGrad& op, const KernelRequest& request) {
  const Shape& dy = request.inputs[0].shape;
  const int64_t height = dy[1], width = dy[2], channels = dy[3];
  const int64_t picture_floats = elements_between(op.input_shape, 1, 4);
  const Chunks images(dy[0], warp_cycles(height * width, channels));
  return {.run = [=, sampler = prim::Sampler(op.how, op.input_shape)](const KernelArgs& args) {
    images.run([&](int64_t first, int64_t count) {
      const float* pixel = args.in<float>(0) + first * height * width * channels;
      for (int64_t image = first; image < first + count; ++image) {
        float* dx = args.out<float>() + image * picture_floats;
        std::fill_n(dx, picture_floats, 0.0F);
        for (int64_t y = 0; y < height; ++y) {
          for (int64_t x = 0; x < width; ++x, pixel += channels) {
            sampler.for_each_share(args.in<float>(1) + 6 * image, y, x, [&](int64_t source, double weight) {
              if (source != prim::Sampler::outside) add_scaled(pixel, weight, channels, dx + source * channels);
            });
          }
        }
      }
    });
  }};
}

}  // namespace

void add_picture_kernels(KernelTable& table) {
  table.add<prim::Resize>(DType::float32, plan_resize<prim::Resize>);
  table.add<prim::ResizeGrad>(DType::float32, plan_resize<prim::ResizeGrad>);
  table.add<prim::Warp>(DType::float32, plan_warp);
  table.add<prim::WarpGrad>(DType::float32, plan_warp_grad);
}

}  // namespace lamina::cpu
