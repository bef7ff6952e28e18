#include "backends/cpu/conv/depthwise.h"

#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/partial_sums.h"
#include "backends/cpu/simd/depthwise.h"

namespace lamina::cpu {
namespace {

/// The rows of a result, counted through the batch.
class ResultRows {
 public:
  static std::optional<ResultRows> of(Direction direction, const Volume& volume, const Shape& kernel) {
    const bool is_depthwise =
        kernel.rank() == 4 && kernel[2] == 1 && kernel[3] == volume.channels && volume.channels > 1;
    if (!is_depthwise || volume.y.dilation != 1 || volume.x.dilation != 1) return {};
    const DepthwiseKernels* kernels = best_depthwise_kernels(volume.x.size, volume.x.stride);
    if (kernels == nullptr) return {};
    return ResultRows{volume, direction == Direction::backward, *kernels};
  }

  int64_t height() const { return is_backward ? volume.y.input : volume.y.output; }
  int64_t width() const { return is_backward ? volume.x.input : volume.x.output; }
  int64_t count() const { return volume.batch * height(); }
  int64_t floats() const { return width() * volume.channels; }
  int64_t cycles() const {
    return volume.batch * volume.y.output * volume.x.output * volume.channels * (volume.taps() + 8) / 8;
  }

  DepthwiseRow at(int64_t index, const float* source) const {
    const prim::WindowAxis& y = volume.y;
    const int64_t image = index / height(), place = index % height();
    const int64_t source_width = is_backward ? volume.x.output : volume.x.input;
    const int64_t source_floats = source_width * volume.channels, kernel_floats = volume.x.size * volume.channels;
    int64_t first = 0, end = 0, first_tap = 0;
    if (is_backward) {
      const int64_t padded = place + y.pad_before;
      first = divide_up(std::max<int64_t>(padded - y.size + 1, 0), y.stride);
      end = std::min(padded / y.stride + 1, y.output);
      first_tap = padded - first * y.stride;
    } else {
      const int64_t top = place * y.stride - y.pad_before;
      first = std::max<int64_t>(top, 0);
      end = std::min(top + y.size, y.input);
      first_tap = first - top;
    }
    const int64_t rows = std::max<int64_t>(end - first, 0);
    return {.channels = volume.channels,
            .source_width = source_width,
            .result_width = width(),
            .pad_before = volume.x.pad_before,
            .source = source + (image * (is_backward ? y.output : y.input) + (rows > 0 ? first : 0)) * source_floats,
            .kernel_offset = first_tap * kernel_floats,
            .rows = rows,
            .source_stride = source_floats,
            .kernel_stride = (is_backward ? -y.stride : 1) * kernel_floats,
            .source_ahead = rows * source_floats};
  }

  Volume volume;
  bool is_backward;
  DepthwiseKernels kernels;
};

class Depthwise final : public Convolver {
 public:
  explicit Depthwise(const ResultRows& rows)
      : rows_(rows),
        // Short bands would make merging their statistics dear.
        band_rows_(shareable_piece(rows.count(), std::min(256 / rows.width(), divide_up(rows.count(), 8)))),
        schedule_(divide_up(rows.count(), band_rows_), rows.cycles()) {}

  std::vector<int64_t> band_starts() const override {
    return multiples(divide_up(rows_.count(), band_rows_), band_rows_ * rows_.width());
  }

  void run(const Arrays& arrays) const override {
    const DepthwiseKernels::Convolve convolve = rows_.is_backward ? rows_.kernels.backward : rows_.kernels.forward;
    schedule_.run([&](int64_t band, int) {
      for (int64_t row = band * band_rows_; row < std::min(rows_.count(), (band + 1) * band_rows_); ++row)
        convolve(rows_.at(row, arrays.source), arrays.kernel, arrays.epilogue, arrays.result + row * rows_.floats());
      if (arrays.moments != nullptr)
        arrays.moments->measure(arrays.result, band, 0, rows_.volume.channels, arrays.scratch);
    });
  }

 private:
  ResultRows rows_;
  int64_t band_rows_;
  Schedule schedule_;
};

}  // namespace

ConvolverPtr plan_depthwise(Direction direction, const Volume& volume, const Shape& kernel) {
  const std::optional<ResultRows> rows = ResultRows::of(direction, volume, kernel);
  return rows ? std::make_shared<Depthwise>(*rows) : nullptr;
}

std::optional<Kernel> plan_depthwise_kernel_grad(const Volume& volume, const Shape& kernel) {
  const std::optional<ResultRows> found = ResultRows::of(Direction::forward, volume, kernel);
  if (!found) return {};
  const ResultRows rows = *found;
  const int64_t kernel_floats = kernel.elements();
  const int64_t slice_rows = shareable_piece(rows.count(), std::max(divide_up(rows.count(), 64), 64 / rows.width()));
  const int64_t slices = divide_up(rows.count(), slice_rows);
  ScratchLayout layout;
  const PartialSums partial_sums(slices, kernel_floats, layout);
  const Schedule schedule(slices, rows.cycles());
  const auto run = [=](const KernelArgs& args) {
    schedule.run([&](int64_t slice, int) {
      float* sums = partial_sums.term(args.scratch, slice, args.out<float>());
      std::fill_n(sums, kernel_floats, 0.0F);
      for (int64_t row = slice * slice_rows; row < std::min(rows.count(), (slice + 1) * slice_rows); ++row)
        rows.kernels.add_kernel_gradient(rows.at(row, args.in<float>(0)), args.in<float>(1) + row * rows.floats(),
                                         sums);
    });
    partial_sums.add_up(args.scratch, args.out<float>());
  };
  return Kernel{.run = run, .scratch_bytes = layout.bytes()};
}

}  // namespace lamina::cpu
