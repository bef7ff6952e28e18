#include "backends/cpu/conv/kernel_grad_product.h"

#include "backends/cpu/conv/patches.h"
#include "backends/cpu/matmul/matmul_plan.h"

namespace lamina::cpu {
namespace {

/// The patches are copied a slice of the points at a time, which stays in L3. A slice is deep enough to pay for a
/// pass over the result.
constexpr int64_t patch_slice_floats = int64_t{1} << 20, least_slice_points = 512;

}  // namespace

std::optional<Kernel> plan_kernel_grad_product(const Volume& volume, const Shape& kernel) {
  if (!is_plain_picture_conv(volume, kernel)) return {};
  const PhasedAxis y(Direction::forward, volume.y), x(Direction::forward, volume.x);
  const Patches patches(y.reach, x.reach, y.phases[0], x.phases[0], volume.channels);
  const int64_t rows = patches.depth(), filters = kernel.back();
  const int64_t points = volume.batch * volume.y.output * volume.x.output;
  // These are the measured points of equal speed.
  if (volume.channels < 64 || filters < (patches.is_source() ? 64 : 128)) return {};

  ScratchLayout layout;
  if (patches.is_source()) {
    const MatMulPlan product = plan_product({rows, points, filters, true}, layout);
    const auto run = [product](const KernelArgs& args) {
      product({args.in<float>(0), args.in<float>(1), args.out<float>(), args.scratch});
    };
    return Kernel{.run = run, .scratch_bytes = layout.bytes()};
  }

  const int64_t slice = even_piece(points, std::max(least_slice_points, patch_slice_floats / rows));
  const MatMulPlan product = plan_product(
      {.rows = rows, .depth = slice, .columns = filters, .transpose_a = true, .has_epilogue = slice < points}, layout);
  const ScratchArray<float> copied = layout.add(slice * rows);
  const Chunks copying(slice, rows / 2);
  const auto run = [=](const KernelArgs& args) {
    float* const copy = copied.in(args.scratch);
    for (int64_t point = 0; point < points; point += slice) {
      const int64_t depth = std::min(slice, points - point);
      copying.run([&](int64_t first, int64_t count) {
        patches.copy(args.in<float>(0), point + first, std::min(count, depth - first), 0, rows, copy + first * rows);
      });
      product({.a = copy,
               .b = args.in<float>(1) + point * filters,
               .c = args.out<float>(),
               .scratch = args.scratch,
               .epilogue = {.addend = point > 0 ? args.out<float>() : nullptr},
               .depth = depth});
    }
  };
  return Kernel{.run = run, .scratch_bytes = layout.bytes()};
}

}  // namespace lamina::cpu
