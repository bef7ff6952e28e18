#include "ops/pool.h"

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/plane.h"
#include "backends/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// The inputs from `first` up to `end` that an output reads along one axis.
struct Span {
  HWY_INLINE Span(const prim::WindowAxis& axis, int64_t output)
      : first(std::max<int64_t>(output * axis.stride - axis.pad_before, 0)),
        end(std::min(output * axis.stride - axis.pad_before + axis.size, axis.input)) {}
  int64_t first, end;
};

/// The part of a window that lies in the picture.
struct Patch {
  /// Calls `body(tap, offset)` in row-major order, with offsets from `input`.
  template <class Body>
  HWY_INLINE void for_each_tap(const Body& body) const {
    int tap = 0;
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) body(splat(static_cast<float>(tap++)), y * row_stride + x * channels);
    }
  }
  HWY_INLINE Floats area() const { return splat(static_cast<float>(height * width)); }

  /// Where it starts in the input, and its place in the output.
  int64_t input, output;
  int64_t height, width, row_stride, channels;
};

/// Calls `body(patch, access)` for each vector of channels in some rows of the output, counted through the batch.
template <class Body>
HWY_INLINE void for_each_patch(const Plane plane, int64_t first_row, int64_t rows, const Body& body) {
  const int64_t channels = plane.channels;
  const int64_t row_stride = plane.x.input * channels;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    const Span y(plane.y, row % plane.y.output);
    const int64_t top = (row / plane.y.output * plane.y.input + y.first) * row_stride;
    for (int64_t column = 0; column < plane.x.output; ++column) {
      const Span x(plane.x, column);
      for_each_vector(channels, [&](int64_t channel, auto access) HWY_ATTR {
        body(Patch{top + x.first * channels + channel, (row * plane.x.output + column) * channels + channel,
                   y.end - y.first, x.end - x.first, row_stride, channels},
             access);
      });
    }
  }
}

HWY_FLATTEN void max_pool_rows(const Plane& plane, int64_t first_row, int64_t rows, const KernelArgs& args) {
  const float* x = args.in<float>(0);
  float* y = args.out<float>();
  for_each_patch(plane, first_row, rows, [&](const Patch patch, auto access) HWY_ATTR {
    Floats best = access.load(x + patch.input);
    patch.for_each_tap([&](Floats, int64_t offset)
                           HWY_ATTR { best = maximum(best, access.load(x + patch.input + offset)); });
    access.store(best, y + patch.output);
  });
}

HWY_FLATTEN void average_pool_rows(const Plane& plane, int64_t first_row, int64_t rows, const KernelArgs& args) {
  const float* x = args.in<float>(0);
  float* y = args.out<float>();
  for_each_patch(plane, first_row, rows, [&](const Patch patch, auto access) HWY_ATTR {
    Floats sum = zeros();
    patch.for_each_tap([&](Floats, int64_t offset)
                           HWY_ATTR { sum = hn::Add(sum, access.load(x + patch.input + offset)); });
    access.store(hn::Div(sum, patch.area()), y + patch.output);
  });
}

HWY_FLATTEN void add_max_pool_grad(const Plane& plane, int64_t first_row, int64_t rows, const KernelArgs& args) {
  const float* x = args.in<float>(0);
  const float* dy = args.in<float>(1);
  float* dx = args.out<float>();
  for_each_patch(plane, first_row, rows, [&](const Patch patch, auto access) HWY_ATTR {
    Floats best = access.load(x + patch.input);
    Floats winner = zeros();
    patch.for_each_tap([&](Floats tap, int64_t offset) HWY_ATTR {
      const Floats value = access.load(x + patch.input + offset);
      const FloatMask wins = beats(value, best);
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(wins, tap, winner);
    });
    const Floats gradient = access.load(dy + patch.output);
    patch.for_each_tap([&](Floats tap, int64_t offset) HWY_ATTR {
      float* place = dx + patch.input + offset;
      access.store(hn::Add(access.load(place), hn::IfThenElseZero(hn::Eq(tap, winner), gradient)), place);
    });
  });
}

HWY_FLATTEN void add_average_pool_grad(const Plane& plane, int64_t first_row, int64_t rows, const KernelArgs& args) {
  const float* dy = args.in<float>(0);
  float* dx = args.out<float>();
  for_each_patch(plane, first_row, rows, [&](const Patch patch, auto access) HWY_ATTR {
    const Floats share = hn::Div(access.load(dy + patch.output), patch.area());
    patch.for_each_tap([&](Floats, int64_t offset) HWY_ATTR {
      float* place = dx + patch.input + offset;
      access.store(hn::Add(access.load(place), share), place);
    });
  });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(max_pool_rows);
HWY_EXPORT(average_pool_rows);
HWY_EXPORT(add_max_pool_grad);
HWY_EXPORT(add_average_pool_grad);

using PoolRows = void (*)(const Plane& plane, int64_t first_row, int64_t rows, const KernelArgs& args);

std::optional<Plane> pooling_plane(const prim::Window& window, const Shape& input) {
  const std::optional<Plane> plane = Plane::of(window, input);
  if (plane && (plane->y.dilation != 1 || plane->x.dilation != 1)) return {};
  return plane;
}

int64_t row_cycles(const Plane& plane) {
  return plane.x.output * plane.y.size * plane.x.size * divide_up(plane.channels, 2);
}

std::optional<Kernel> plan_forward(const prim::Window& window, const KernelRequest& request, PoolRows pool_rows) {
  const std::optional<Plane> plane = pooling_plane(window, request.inputs[0].shape);
  if (!plane) return {};
  const Chunks chunks(plane->batch * plane->y.output, row_cycles(*plane));
  return Kernel{.run = [plane = *plane, chunks, pool_rows](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) { pool_rows(plane, first, count, args); });
  }};
}

/// Windows may overlap, so a task takes whole pictures.
std::optional<Kernel> plan_backward(const prim::Window& window, const KernelRequest& request, PoolRows add_rows) {
  const std::optional<Plane> plane = pooling_plane(window, request.outputs[0].shape);
  if (!plane) return {};
  const Chunks chunks(plane->batch, 2 * plane->y.output * row_cycles(*plane));
  return Kernel{.run = [plane = *plane, chunks, add_rows](const KernelArgs& args) {
    const int64_t picture_floats = plane.y.input * plane.x.input * plane.channels;
    chunks.run([&](int64_t first, int64_t count) {
      for (int64_t image = first; image < first + count; ++image) {
        std::fill_n(args.out<float>() + image * picture_floats, picture_floats, 0.0F);
        add_rows(plane, image * plane.y.output, plane.y.output, args);
      }
    });
  }};
}

}  // namespace

void add_pool_kernels(KernelTable& table) {
  table.add<prim::MaxPool>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_forward(op.window, request, HWY_DYNAMIC_DISPATCH(max_pool_rows));
  });
  table.add<prim::AveragePool>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_forward(op.window, request, HWY_DYNAMIC_DISPATCH(average_pool_rows));
  });
  table.add<prim::MaxPoolGrad>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_backward(op.window, request, HWY_DYNAMIC_DISPATCH(add_max_pool_grad));
  });
  table.add<prim::AveragePoolGrad>(DType::float32, [](const auto& op, const KernelRequest& request) {
    return plan_backward(op.window, request, HWY_DYNAMIC_DISPATCH(add_average_pool_grad));
  });
}

}  // namespace lamina::cpu
#endif
