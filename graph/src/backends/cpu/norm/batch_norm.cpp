#include "ops/batch_norm.h"

#include <numeric>

#include "backends/cpu/norm/moments.h"
#include "backends/cpu/rules/fused_ops.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/volume.h"
#include "backends/cpu/simd/normalize.h"

namespace lamina::cpu {
namespace {

/// Many slices for many cores, each long enough to make merging cheap and short enough for a float's sum.
int64_t slice_rows(int64_t rows) { return even_piece(rows, std::clamp<int64_t>(rows / 64, 16, 2048)); }
/// A pass is bound by memory.
int64_t pass_cycles(int64_t floats) { return floats / 2; }

/// How a pass goes through its input: in slices of rows or, with a pool, of rows of windows. Without a pool, short rows
/// are joined into whole cache lines, and each vector of constants is repeated to match.
class Sweep {
 public:
  /// A row of windows.
  struct Line {
    PoolWindows windows;
    int64_t x_offset, y_offset;
    /// Rows of channels that no window covers: after each of the line's rows, and after the last of them.
    int64_t spare_beside, spare_below;
  };

  Sweep(const Spec& x, bool relu, double ceiling, const std::optional<prim::Window>& pool)
      : floats_(elements(x)), channels_(x.shape.back()), relu_(relu), ceiling_(static_cast<float>(ceiling)) {
    if (pool) volume_ = Volume::of(*pool, x.shape);
    const int64_t in_lines = round_up(min_joined_floats, std::lcm(channels_, int64_t{16}));
    width_ = !pool && in_lines <= std::min(max_joined_floats, floats_ / 16) ? in_lines : channels_;
    const int64_t rows = divide_up(floats_, width_), slices = divide_up(rows, slice_rows(rows));
    lines_ = volume_ ? volume_->batch * volume_->y.output : rows;
    slice_lines_ = divide_up(lines_, slices);
  }

  int64_t slices() const { return divide_up(lines_, slice_lines_); }
  int64_t cycles() const { return pass_cycles(floats_); }
  int64_t channels() const { return channels_; }
  /// The floats of a joined row.
  int64_t width() const { return width_; }
  /// Gives `constants`, one for each channel, as a joined row. That may take `buffer`, which may hold them.
  const float* repeated(const float* constants, float* buffer) const {
    if (width_ == channels_) return constants;
    for (int64_t i = constants == buffer ? channels_ : 0; i < width_; i += channels_)
      std::copy_n(constants, channels_, buffer + i);
    return buffer;
  }

  /// Calls `plain(run, offset)` for a slice or, with a pool, `pooled(line)` for each of its lines.
  template <class Plain, class Pooled>
  void visit(int64_t slice, const Plain& plain, const Pooled& pooled) const {
    const int64_t first = slice * slice_lines_, end = std::min(lines_, first + slice_lines_);
    if (!volume_)
      return plain(ChannelRun{std::min(floats_, end * width_) - first * width_, relu_, ceiling_}, first * width_);
    const auto& [batch, z, y, x, channels] = *volume_;
    for (int64_t index = first; index < end; ++index) {
      const int64_t row = index % y.output;
      pooled(Line{.windows = {x.output, y.size, x.size, x.input * channels},
                  .x_offset = (index / y.output * y.input + row * y.size) * x.input * channels,
                  .y_offset = index * x.output * channels,
                  .spare_beside = x.input - x.output * x.size,
                  .spare_below = row == y.output - 1 ? (y.input - y.output * y.size) * x.input : 0});
    }
  }

 private:
  /// A joined row is long enough to hide the start of its loop, and its constants stay in L1.
  static constexpr int64_t min_joined_floats = 256, max_joined_floats = 1024;

  int64_t floats_, channels_, width_, lines_, slice_lines_;
  bool relu_;
  float ceiling_;
  std::optional<Volume> volume_;
};

class StatisticsPass {
 public:
  StatisticsPass(const Spec& x, double epsilon, ScratchLayout& layout)
      : channels_(x.shape.back()),
        moments_(bounds(rows_of(x)), channels_, epsilon, layout),
        schedule_(moments_.slices(), pass_cycles(elements(x))) {}

  void run(const float* x, const float* gamma, const Moments::Outputs& outputs, std::byte* scratch) const {
    schedule_.run([&](int64_t slice, int) { moments_.measure(x, slice, 0, channels_, scratch); });
    moments_.finish(gamma, outputs, scratch);
  }

 private:
  static std::vector<int64_t> bounds(int64_t rows) {
    std::vector<int64_t> result;
    for (int64_t row = 0; row < rows; row += slice_rows(rows)) result.push_back(row);
    result.push_back(rows);
    return result;
  }

  int64_t channels_;
  Moments moments_;
  Schedule schedule_;
};

class NormalizePass {
 public:
  NormalizePass(const Spec& x, const Normalize& op, ScratchLayout& layout)
      : sweep_(x, op.relu, op.ceiling, op.pool),
        constants_(layout.add(sweep_.width(), 3)),
        schedule_(sweep_.slices(), sweep_.cycles()) {}

  void run(const float* x, const float* center, const float* scale, const float* offset, const float* residual,
           float* y, std::byte* scratch) const {
    const Affine affine{sweep_.width(), sweep_.repeated(center, constants_.in(scratch, 0)),
                        sweep_.repeated(scale, constants_.in(scratch, 1)),
                        sweep_.repeated(offset, constants_.in(scratch, 2))};
    schedule_.run([&](int64_t slice, int) {
      sweep_.visit(
          slice,
          [&](const ChannelRun& run, int64_t at) {
            normalize(affine, run, x + at, residual != nullptr ? residual + at : nullptr, y + at);
          },
          [&](const Sweep::Line& line) { normalize(affine, line.windows, x + line.x_offset, y + line.y_offset); });
    });
  }

 private:
  Sweep sweep_;
  ScratchArray<float> constants_;
  Schedule schedule_;
};

/// Two passes: one sums dy for dgamma and dbeta, and the other needs those for dx.
class GradientPlan {
 public:
  GradientPlan(const Spec& x, const BatchNormReluGrad& op, bool relu, ScratchLayout& layout)
      : sweep_(x, relu, op.ceiling, op.pool),
        relu_(relu),
        epsilon_(static_cast<float>(op.epsilon)),
        per_row_(1 / static_cast<float>(rows_of(x))),
        sums_(layout.add(2 * sweep_.width(), sweep_.slices())),
        totals_(layout.add(2 * sweep_.width())),
        constants_(layout.add(sweep_.width(), 5)),
        schedule_(sweep_.slices(), 2 * sweep_.cycles()) {}

  void operator()(const KernelArgs& args) const {
    const int64_t channels = sweep_.channels(), width = sweep_.width();
    const float* gamma = args.in<float>(1);
    const float* variance = args.in<float>(3);
    float* scale = constants_.in(args.scratch, 0);
    float* mean_dy = constants_.in(args.scratch, 1);
    float* slope = constants_.in(args.scratch, 2);

    run_here([&] {
      for (int64_t c = 0; c < channels; ++c) scale[c] = gamma[c] * inverse_deviation(variance[c], epsilon_);
    });
    const Affine affine{width, sweep_.repeated(args.in<float>(2), constants_.in(args.scratch, 3)),
                        sweep_.repeated(scale, scale),
                        relu_ ? sweep_.repeated(args.in<float>(5), constants_.in(args.scratch, 4)) : scale};
    schedule_.run([&](int64_t slice, int) {
      float* sums = sums_.in(args.scratch, slice);
      std::fill_n(sums, 2 * width, 0.0F);
      for_each_run(args, slice, [&](const auto& run, int64_t offset, const float* dy) {
        add_gradient_sums(affine, run, args.in<float>(0) + offset, dy, sums, sums + width);
      });
    });
    run_here([&] {
      float *totals = totals_.in(args.scratch), *dgamma = args.out<float>(1), *dbeta = args.out<float>(2);
      sum_each_column({sums_.in(args.scratch), sweep_.slices(), 2 * width, sums_.stride}, totals);
      sum_each_column({totals, width / channels, channels, channels}, dbeta);
      sum_each_column({totals + width, width / channels, channels, channels}, dgamma);
      for (int64_t c = 0; c < channels; ++c) {
        const float inverse = inverse_deviation(variance[c], epsilon_);
        dgamma[c] *= inverse;
        slope[c] = dgamma[c] * per_row_ * inverse;
      }
      for (int64_t c = 0; c < channels; ++c) mean_dy[c] = dbeta[c] * per_row_;
    });
    const Correction correction{sweep_.repeated(mean_dy, mean_dy), sweep_.repeated(slope, slope)};
    schedule_.run([&](int64_t slice, int) {
      for_each_run(args, slice, [&](const auto& run, int64_t offset, const float* dy) {
        input_gradient(affine, correction, run, args.in<float>(0) + offset, dy, args.out<float>() + offset);
      });
    });
  }

 private:
  /// Calls `body(run or windows, offset in x, dy)` for all of a slice. What the pool left out has no dy, yet moved the
  /// statistics.
  template <class Body>
  void for_each_run(const KernelArgs& args, int64_t slice, const Body& body) const {
    const float* dy = args.in<float>(4);
    const auto pooled = [&](const Sweep::Line& line) {
      const auto& [windows, x_offset, y_offset, beside, below] = line;
      body(windows, x_offset, dy + y_offset);
      for (int64_t row = 1; beside > 0 && row <= windows.height; ++row)
        body(PoolWindows{beside}, x_offset + row * windows.row_stride - beside * sweep_.channels(), nullptr);
      if (below > 0) body(PoolWindows{below}, x_offset + windows.height * windows.row_stride, nullptr);
    };
    sweep_.visit(
        slice, [&](const ChannelRun& run, int64_t offset) { body(run, offset, dy + offset); }, pooled);
  }

  Sweep sweep_;
  bool relu_;
  float epsilon_, per_row_;
  ScratchArray<float> sums_, totals_, constants_;
  Schedule schedule_;
};

std::optional<Kernel> plan_statistics(const BatchStatistics& op, const KernelRequest& request) {
  if (elements(request.inputs[0]) == 0) return {};
  ScratchLayout layout;
  auto run = [pass = StatisticsPass(request.inputs[0], op.epsilon, layout)](const KernelArgs& args) {
    pass.run(args.in<float>(0), args.in<float>(1), {args.out<float>(0), args.out<float>(1), args.out<float>(2)},
             args.scratch);
  };
  return Kernel{.run = std::move(run), .scratch_bytes = layout.bytes()};
}

Kernel plan_normalize(const Normalize& op, const KernelRequest& request) {
  ScratchLayout layout;
  Kernel kernel;
  kernel.run = [pass = NormalizePass(request.inputs[0], op, layout),
                has_residual = request.inputs.size() > 4](const KernelArgs& args) {
    pass.run(args.in<float>(0), args.in<float>(1), args.in<float>(2), args.in<float>(3),
             has_residual ? args.in<float>(4) : nullptr, args.out<float>(), args.scratch);
  };
  kernel.scratch_bytes = layout.bytes();
  if (!op.pool) kernel.in_place = {{.output = 0, .input = 0}};
  return kernel;
}

std::optional<Kernel> plan_batch_norm(const prim::BatchNorm& op, const KernelRequest& request) {
  const Spec& x = request.inputs[0];
  if (elements(x) == 0) return {};
  ScratchLayout layout;
  auto run = [statistics = StatisticsPass(x, op.epsilon, layout), pass = NormalizePass(x, {}, layout),
              scales = layout.add(x.shape.back())](const KernelArgs& args) {
    const Moments::Outputs moments{args.out<float>(1), args.out<float>(2), scales.in(args.scratch)};
    statistics.run(args.in<float>(0), args.in<float>(1), moments, args.scratch);
    pass.run(args.in<float>(0), moments.mean, moments.scale, args.in<float>(2), nullptr, args.out<float>(),
             args.scratch);
  };
  return Kernel{.run = std::move(run), .scratch_bytes = layout.bytes(), .in_place = {{.output = 0, .input = 0}}};
}

std::optional<Kernel> plan_gradient(const BatchNormReluGrad& op, bool relu, const KernelRequest& request) {
  if (elements(request.inputs[0]) == 0) return {};
  ScratchLayout layout;
  const GradientPlan plan(request.inputs[0], op, relu, layout);
  return Kernel{.run = plan, .scratch_bytes = layout.bytes(), .in_place = {{.output = 0, .input = 0}}};
}

}  // namespace

void add_batch_norm_kernels(KernelTable& table) {
  table.add<prim::BatchNorm>(DType::float32, plan_batch_norm);
  table.add<BatchStatistics>(DType::float32, plan_statistics);
  table.add<Normalize>(DType::float32, plan_normalize);
  table.add<prim::BatchNormGrad>(DType::float32, [](const prim::BatchNormGrad& op, const KernelRequest& request) {
    return plan_gradient({.epsilon = op.epsilon}, false, request);
  });
  table.add<BatchNormReluGrad>(DType::float32, [](const BatchNormReluGrad& op, const KernelRequest& request) {
    return plan_gradient(op, true, request);
  });
}

}  // namespace lamina::cpu
