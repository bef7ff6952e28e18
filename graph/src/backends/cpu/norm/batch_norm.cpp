#include "ops/batch_norm.h"

#include "backends/cpu/norm/moments.h"
#include "backends/cpu/rules/fused_ops.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/volume.h"
#include "backends/cpu/simd/normalize.h"

namespace lamina::cpu {
namespace {

/// Many slices for many cores, each long enough to make merging cheap and short enough for a float's sum.
int64_t slice_rows(int64_t rows) { return even_piece(rows, std::clamp<int64_t>(rows / 64, 128, 2048)); }
/// A pass is bound by memory.
int64_t pass_cycles(int64_t floats) { return floats / 2; }

/// The input of a pass as lines of Cells: slices of its rows or, with a pool, rows of windows.
class Lines {
 public:
  struct Line {
    Cells cells;
    int64_t x_offset, y_offset;
    /// Rows of channels that no window covers: after each of the line's rows, and after the last of them.
    int64_t spare_beside = 0, spare_below = 0;
  };

  Lines(const Spec& x, bool relu, double ceiling, const std::optional<prim::Window>& pool)
      : rows_(rows_of(x)),
        channels_(x.shape.back()),
        slice_rows_(slice_rows(rows_)),
        relu_(relu),
        ceiling_(static_cast<float>(ceiling)) {
    if (pool) volume_ = Volume::of(*pool, x.shape);
  }

  int64_t count() const { return volume_ ? volume_->batch * volume_->y.output : divide_up(rows_, slice_rows_); }
  int64_t channels() const { return channels_; }
  int64_t line_cycles() const { return pass_cycles(rows_ * channels_) / count(); }

  Line operator[](int64_t index) const {
    if (!volume_) {
      const int64_t row = index * slice_rows_;
      return {{.count = std::min(slice_rows_, rows_ - row), .relu = relu_, .ceiling = ceiling_},
              row * channels_,
              row * channels_};
    }
    const auto& [batch, z, y, x, channels] = *volume_;
    const int64_t row = index % y.output;
    return {.cells = {x.output, relu_, true, y.size, x.size, x.input * channels},
            .x_offset = (index / y.output * y.input + row * y.size) * x.input * channels,
            .y_offset = index * x.output * channels,
            .spare_beside = x.input - x.output * x.size,
            .spare_below = row == y.output - 1 ? (y.input - y.output * y.size) * x.input : 0};
  }

 private:
  int64_t rows_, channels_, slice_rows_;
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
  NormalizePass(const Spec& x, const Normalize& op)
      : lines_(x, op.relu, op.ceiling, op.pool), chunks_(lines_.count(), lines_.line_cycles()) {}

  void run(const float* x, const float* center, const float* scale, const float* offset, const float* residual,
           float* y) const {
    chunks_.run([&](int64_t first, int64_t count) {
      for (int64_t index = first; index < first + count; ++index) {
        const Lines::Line line = lines_[index];
        normalize({lines_.channels(), center, scale, offset}, line.cells, x + line.x_offset,
                  residual != nullptr ? residual + line.y_offset : nullptr, y + line.y_offset);
      }
    });
  }

 private:
  Lines lines_;
  Chunks chunks_;
};

/// Two passes: one sums dy for dgamma and dbeta, and the other needs those for dx.
class GradientPlan {
 public:
  GradientPlan(const Spec& x, const BatchNormReluGrad& op, bool relu, ScratchLayout& layout)
      : lines_(x, relu, op.ceiling, op.pool),
        relu_(relu),
        epsilon_(static_cast<float>(op.epsilon)),
        per_row_(1 / static_cast<float>(rows_of(x))),
        lines_per_slice_(divide_up(lines_.count(), divide_up(rows_of(x), slice_rows(rows_of(x))))),
        slices_(divide_up(lines_.count(), lines_per_slice_)),
        sums_(layout.add(2 * lines_.channels(), slices_)),
        totals_(layout.add(2 * lines_.channels())),
        factors_(layout.add(lines_.channels(), 3)),
        schedule_(slices_, 2 * pass_cycles(elements(x))) {}

  void operator()(const KernelArgs& args) const {
    const int64_t channels = lines_.channels();
    const float* gamma = args.in<float>(1);
    const float* variance = args.in<float>(3);
    float* scale = factors_.in(args.scratch, 0);
    float* mean_dy = factors_.in(args.scratch, 1);
    float* slope = factors_.in(args.scratch, 2);
    const Affine affine{channels, args.in<float>(2), scale, relu_ ? args.in<float>(5) : nullptr};

    run_here([&] {
      for (int64_t c = 0; c < channels; ++c) scale[c] = gamma[c] * inverse_deviation(variance[c], epsilon_);
    });
    schedule_.run([&](int64_t slice, int) { sum_slice(args, affine, slice); });
    run_here([&] {
      float* totals = totals_.in(args.scratch);
      float* dgamma = args.out<float>(1);
      sum_each_column({sums_.in(args.scratch), slices_, 2 * channels, sums_.stride}, totals);
      std::copy_n(totals, channels, args.out<float>(2));
      for (int64_t c = 0; c < channels; ++c) {
        const float inverse = inverse_deviation(variance[c], epsilon_);
        dgamma[c] = totals[channels + c] * inverse;
        slope[c] = dgamma[c] * per_row_ * inverse;
      }
      for (int64_t c = 0; c < channels; ++c) mean_dy[c] = totals[c] * per_row_;
    });
    schedule_.run([&](int64_t slice, int) { write_slice(args, affine, {mean_dy, slope}, slice); });
  }

 private:
  /// Calls `body(cells, offset in x, dy)` for all of a slice. What the pool left out has no dy, yet moved the
  /// statistics.
  template <class Body>
  void for_each_run(const KernelArgs& args, int64_t slice, const Body& body) const {
    const int64_t end = std::min(lines_.count(), (slice + 1) * lines_per_slice_);
    for (int64_t index = slice * lines_per_slice_; index < end; ++index) {
      const auto [cells, x_offset, y_offset, beside, below] = lines_[index];
      body(cells, x_offset, args.in<float>(4) + y_offset);
      for (int64_t row = 1; beside > 0 && row <= cells.height; ++row) {
        body(Cells{beside}, x_offset + row * cells.row_stride - beside * lines_.channels(), nullptr);
      }
      if (below > 0) body(Cells{below}, x_offset + cells.height * cells.row_stride, nullptr);
    }
  }

  void sum_slice(const KernelArgs& args, const Affine& affine, int64_t slice) const {
    float* sums = sums_.in(args.scratch, slice);
    std::fill_n(sums, 2 * affine.channels, 0.0F);
    for_each_run(args, slice, [&](const Cells& cells, int64_t offset, const float* dy) {
      add_gradient_sums(affine, cells, args.in<float>(0) + offset, dy, sums, sums + affine.channels);
    });
  }

  void write_slice(const KernelArgs& args, const Affine& affine, const Correction& correction, int64_t slice) const {
    for_each_run(args, slice, [&](const Cells& cells, int64_t offset, const float* dy) {
      input_gradient(affine, correction, cells, args.in<float>(0) + offset, dy, args.out<float>() + offset);
    });
  }

  Lines lines_;
  bool relu_;
  float epsilon_, per_row_;
  int64_t lines_per_slice_, slices_;
  ScratchArray<float> sums_, totals_, factors_;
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
  Kernel kernel;
  kernel.run = [pass = NormalizePass(request.inputs[0], op),
                has_residual = request.inputs.size() > 4](const KernelArgs& args) {
    pass.run(args.in<float>(0), args.in<float>(1), args.in<float>(2), args.in<float>(3),
             has_residual ? args.in<float>(4) : nullptr, args.out<float>());
  };
  if (!op.pool) kernel.in_place = {{.output = 0, .input = 0}};
  return kernel;
}

std::optional<Kernel> plan_batch_norm(const prim::BatchNorm& op, const KernelRequest& request) {
  const Spec& x = request.inputs[0];
  if (elements(x) == 0) return {};
  ScratchLayout layout;
  auto run = [statistics = StatisticsPass(x, op.epsilon, layout), pass = NormalizePass(x, {}),
              scales = layout.add(x.shape.back())](const KernelArgs& args) {
    const Moments::Outputs moments{args.out<float>(1), args.out<float>(2), scales.in(args.scratch)};
    statistics.run(args.in<float>(0), args.in<float>(1), moments, args.scratch);
    pass.run(args.in<float>(0), moments.mean, moments.scale, args.in<float>(2), nullptr, args.out<float>());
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
