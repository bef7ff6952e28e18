#include "ops/pool.h"

#include <algorithm>
#include <type_traits>

#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/runtime/volume.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/pool.cpp"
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

/// The part of a window that lies in the input. With a `Side`, it is a square that the compiler knows.
template <int Side>
struct Patch {
  /// Calls `body(tap, offset)` in row-major order, with offsets from `input`.
  template <class Body>
  HWY_INLINE void for_each_tap(const Body& body) const {
    if constexpr (Side > 0) {
      LAMINA_UNROLL
      for (int tap = 0; tap < Side * Side; ++tap)
        body(splat(static_cast<float>(tap)), tap / Side * row_stride + tap % Side * channels);
      return;
    }
    int tap = 0;
    for (int64_t z = 0; z < depth; ++z) {
      for (int64_t y = 0; y < height; ++y) {
        const int64_t row = z * layer_stride + y * row_stride;
        for (int64_t x = 0; x < width; ++x) body(splat(static_cast<float>(tap++)), row + x * channels);
      }
    }
  }
  HWY_INLINE Floats area() const { return splat(static_cast<float>(depth * height * width)); }

  /// Where the patch starts in the input, and its place in the output.
  int64_t input, output;
  int64_t depth, height, width, layer_stride, row_stride, channels;
};

/// Calls `body(patch, access)` for each vector of channels in some rows of the output, counted through the batch.
template <class Body>
HWY_INLINE void for_each_patch(const Volume volume, int64_t first_row, int64_t rows, const Body& body) {
  const int64_t channels = volume.channels;
  const int64_t row_stride = volume.x.input * channels;
  const int64_t layer_stride = volume.y.input * row_stride;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    const int64_t layer = row / volume.y.output;
    const Span z(volume.z, layer % volume.z.output), y(volume.y, row % volume.y.output);
    const int64_t top = (layer / volume.z.output * volume.z.input + z.first) * layer_stride + y.first * row_stride;
    for (int64_t column = 0; column < volume.x.output; ++column) {
      const Span x(volume.x, column);
      const int64_t depth = z.end - z.first, height = y.end - y.first, width = x.end - x.first;
      const auto visit = [&](auto side, int64_t channel, auto access) HWY_ATTR {
        body(Patch<side>{top + x.first * channels + channel, (row * volume.x.output + column) * channels + channel,
                         depth, height, width, layer_stride, row_stride, channels},
             access);
      };
      int64_t channel = 0;
      if (depth == 1 && height == 2 && width == 2) {
        for (; channel + lanes <= channels; channel += lanes) visit(std::integral_constant<int, 2>(), channel, Whole{});
      } else if (depth == 1 && height == 3 && width == 3) {
        for (; channel + lanes <= channels; channel += lanes) visit(std::integral_constant<int, 3>(), channel, Whole{});
      }
      for (; channel < channels; channel += lanes)
        visit(std::integral_constant<int, 0>(), channel, WholeOrPart{channels - channel});
    }
  }
}

HWY_FLATTEN void max_pool_rows(const Volume& volume, int64_t first_row, int64_t rows, const KernelArgs& args) {
  const float* x = args.in<float>(0);
  float* y = args.out<float>();
  for_each_patch(volume, first_row, rows, [&](const auto patch, auto access) HWY_ATTR {
    Floats best = access.load(x + patch.input);
    patch.for_each_tap([&](Floats, int64_t offset)
                           HWY_ATTR { best = maximum(best, access.load(x + patch.input + offset)); });
    access.store(best, y + patch.output);
  });
}

HWY_FLATTEN void average_pool_rows(const Volume& volume, int64_t first_row, int64_t rows, const KernelArgs& args) {
  const float* x = args.in<float>(0);
  float* y = args.out<float>();
  for_each_patch(volume, first_row, rows, [&](const auto patch, auto access) HWY_ATTR {
    Floats sum = zeros();
    patch.for_each_tap([&](Floats, int64_t offset)
                           HWY_ATTR { sum = hn::Add(sum, access.load(x + patch.input + offset)); });
    access.store(hn::Div(sum, patch.area()), y + patch.output);
  });
}

HWY_FLATTEN void add_max_pool_grad(const Volume& volume, int64_t first_row, int64_t rows, const KernelArgs& args) {
  const float* x = args.in<float>(0);
  const float* dy = args.in<float>(1);
  float* dx = args.out<float>();
  for_each_patch(volume, first_row, rows, [&](const auto patch, auto access) HWY_ATTR {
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

HWY_FLATTEN void add_average_pool_grad(const Volume& volume, int64_t first_row, int64_t rows, const KernelArgs& args) {
  const float* dy = args.in<float>(0);
  float* dx = args.out<float>();
  for_each_patch(volume, first_row, rows, [&](const auto patch, auto access) HWY_ATTR {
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

using PoolRows = void (*)(const Volume& volume, int64_t first_row, int64_t rows, const KernelArgs& args);

int64_t rows_per_image(const Volume& volume) { return volume.z.output * volume.y.output; }

int64_t row_cycles(const Volume& volume) { return volume.x.output * volume.taps() * divide_up(volume.channels, 2); }

std::optional<Kernel> plan_forward(const prim::Window& window, const KernelRequest& request, PoolRows pool_rows) {
  const std::optional<Volume> volume = Volume::of(window, request.inputs[0].shape);
  if (!volume) return {};
  const Chunks chunks(volume->batch * rows_per_image(*volume), row_cycles(*volume));
  return Kernel{.run = [volume = *volume, chunks, pool_rows](const KernelArgs& args) {
    chunks.run([&](int64_t first, int64_t count) { pool_rows(volume, first, count, args); });
  }};
}

/// Windows may overlap, so a task takes whole pictures.
std::optional<Kernel> plan_backward(const prim::Window& window, const KernelRequest& request, PoolRows add_rows) {
  const std::optional<Volume> volume = Volume::of(window, request.outputs[0].shape);
  if (!volume) return {};
  const Chunks chunks(volume->batch, 2 * rows_per_image(*volume) * row_cycles(*volume));
  return Kernel{.run = [volume = *volume, chunks, add_rows](const KernelArgs& args) {
    const int64_t picture_floats = volume.z.input * volume.y.input * volume.x.input * volume.channels;
    chunks.run([&](int64_t first, int64_t count) {
      for (int64_t image = first; image < first + count; ++image) {
        std::fill_n(args.out<float>() + image * picture_floats, picture_floats, 0.0F);
        add_rows(volume, image * rows_per_image(volume), rows_per_image(volume), args);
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
