#include "backends/cpu/conv/correlation.h"

#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

/// A band has enough points to pay for fetching the kernel from L3, and few enough for a band to stay in L2.
constexpr int64_t band_points = 256;
/// The part of a panel that all of a band's tiles use in turn stays in L2.
constexpr int64_t max_piece_floats = 32768;

}  // namespace

Correlation::Correlation(Direction direction, const Volume& volume, const Shape& kernel, const Tensor& constant_kernel,
                         ScratchLayout& layout)
    : direction_(direction),
      z_(direction, volume.z),
      y_(direction, volume.y),
      x_(direction, volume.x),
      group_inputs_(kernel[kernel.size() - 2]),
      filters_(kernel.back()),
      source_channels_(direction == Direction::forward ? volume.channels : filters_),
      result_channels_(direction == Direction::forward ? filters_ : volume.channels),
      groups_(best_gemm(), volume.channels / group_inputs_, source_channels_, result_channels_),
      bands_(volume.batch, source_channels_, z_.reach, y_.reach, x_.reach, band_points) {
  for (const AxisPhase& z : z_.phases) {
    for (const AxisPhase& y : y_.phases) {
      for (const AxisPhase& x : x_.phases) add_phase(z, y, x, volume);
    }
  }

  const int64_t points = volume.batch * z_.reach.points * y_.reach.points * x_.reach.points;
  const int64_t depth = std::ssize(taps_) * groups_.depth;
  const int64_t cycles = groups_.count * product_cycles(best_gemm(), points, groups_.panels.columns, depth);
  panels_per_task_ = divide_up(groups_.panel_count(), parts_per_task(bands_.count(), cycles));
  tasks_per_band_ = divide_up(groups_.panel_count(), panels_per_task_);
  schedule_ = Schedule(bands_.count() * tasks_per_band_, cycles);
  buffers_ = layout.add_private(bands_.buffer_floats(), schedule_.workers());

  // In place, the kernel has rows for the taps that are left out.
  packs_ = direction == Direction::backward || std::ssize(taps_) < volume.taps() ||
           groups_.panels.worth_packing(filters_, points) || (constant_kernel.defined() && groups_.panel_count() > 1);
  panel_floats_ = round_up(depth * groups_.panels.width, 16);
  if (packs_) {
    PackedWeights::Form form{"correlation", {static_cast<int64_t>(direction), groups_.panels.width, volume.channels}};
    form.parameters.insert(form.parameters.end(), taps_.begin(), taps_.end());
    packed_ = PackedWeights(constant_kernel, std::move(form), panel_floats_ * groups_.panel_count(), layout);
    packing_ = Chunks(groups_.panel_count() * std::ssize(taps_), groups_.depth * groups_.panels.width / 2);
  }
}

void Correlation::add_phase(const AxisPhase& z, const AxisPhase& y, const AxisPhase& x, const Volume& volume) {
  const int64_t first_step = std::ssize(taps_) * groups_.depth;
  std::vector<int64_t> steps;
  for (const AxisPhase::Tap& z_tap : z.taps) {
    for (const AxisPhase::Tap& y_tap : y.taps) {
      for (const AxisPhase::Tap& x_tap : x.taps) {
        taps_.push_back(volume.tap(z_tap.index, y_tap.index, x_tap.index));
        const int64_t offset = bands_.tap_offset(z_tap.offset, y_tap.offset, x_tap.offset);
        for (int64_t channel = 0; channel < groups_.depth; ++channel) steps.push_back(offset + channel);
      }
    }
  }

  const Band largest = bands_[0];
  std::vector<int64_t> result_offsets;
  for (int64_t image = 0; image < largest.images; ++image) {
    for (int64_t layer = 0; layer < std::min(largest.layers, z.points); ++layer) {
      for (int64_t row = 0; row < std::min(largest.rows, y.points); ++row) {
        for (int64_t column = 0; column < x.points; ++column) {
          result_offsets.push_back(result_offset(image, z.origin + layer * z_.result_step,
                                                 y.origin + row * y_.result_step, x.origin + column * x_.result_step));
        }
      }
    }
  }
  phases_.push_back({z.points, y.points, x.points, first_step, Runs(steps),
                     bands_.point_offsets(largest, z.points, y.points, x.points), std::move(result_offsets)});
}

std::vector<int64_t> Correlation::band_starts() const {
  std::vector<int64_t> starts(bands_.count());
  for (int64_t index = 0; index < bands_.count(); ++index) starts[index] = bands_.first_point(bands_[index]);
  return starts;
}

void Correlation::run(const Arrays& arrays) const {
  Arrays ready = arrays;
  if (packs_) ready.kernel = packed_.get(arrays.scratch, [&](float* to) { pack_kernel(arrays.kernel, to); });
  schedule_.run([&](int64_t task, int worker) { run_task(ready, task, worker); });
}

void Correlation::pack_kernel(const float* kernel, float* to) const {
  const bool transpose = direction_ == Direction::backward && !groups_.depthwise;
  const int64_t width = groups_.panels.width;
  packing_.run([&](int64_t first, int64_t count) {
    for (int64_t item = first; item < first + count; ++item) {
      const int64_t panel = item / std::ssize(taps_);
      const int64_t place = item % std::ssize(taps_);
      const int64_t corner = transpose ? panel % groups_.panels.count * width * filters_ + groups_.source_channel(panel)
                                       : groups_.result_channel(panel);
      pack_panel({kernel + taps_[place] * group_inputs_ * filters_ + corner, filters_,
                  to + panel * panel_floats_ + place * groups_.depth * width, width, groups_.depth,
                  groups_.columns_of(panel), transpose});
    }
  });
}

void Correlation::run_task(const Arrays& arrays, int64_t task, int worker) const {
  const Band band = bands_[task / tasks_per_band_];
  const int64_t first = task % tasks_per_band_ * panels_per_task_;
  const int64_t last = std::min(first + panels_per_task_, groups_.panel_count()) - 1;
  const float* source = bands_.fetch(arrays.source, band, buffers_.in(arrays.scratch, worker));
  const int64_t next_band = (task + 1) / tasks_per_band_;
  Prefetcher upcoming;
  for (int64_t panel = first; panel <= last; ++panel) {
    if (packs_ && panel_floats_ * groups_.panel_count() > 2 * max_piece_floats) {
      upcoming.clear();
      upcoming.add(arrays.kernel, (panel + 1) * panel_floats_, panel_floats_);
    } else if (panel == first && next_band != task / tasks_per_band_ && next_band < bands_.count()) {
      bands_.announce(arrays.source, bands_[next_band], upcoming);
    }
    for (const Phase& phase : phases_) multiply_panel(arrays, source, band, phase, panel, upcoming);
  }
  if (arrays.moments == nullptr) return;
  const int64_t channel = groups_.result_channel(first);
  arrays.moments->measure(arrays.result, task / tasks_per_band_, channel,
                          groups_.result_channel(last) + groups_.columns_of(last) - channel, arrays.scratch);
}

void Correlation::multiply_panel(const Arrays& arrays, const float* source, const Band& band, const Phase& phase,
                                 int64_t panel, Prefetcher& upcoming) const {
  const int64_t channel = groups_.result_channel(panel);
  const int64_t corner = result_offset(band.image, band.layer * z_.result_step, band.row * y_.result_step, 0) + channel;
  const int64_t points = band.images * std::min(band.layers, phase.layers - band.layer) *
                         std::min(band.rows, phase.rows - band.row) * phase.columns;
  const Epilogue epilogue = arrays.epilogue.at(channel, corner);
  const float* weights = arrays.kernel + (packs_ ? panel * panel_floats_ : channel);
  const int64_t weight_stride = packs_ ? groups_.panels.width : filters_;

  const Runs& steps = phase.steps;
  const int64_t segments = std::ssize(steps.starts);
  const int64_t at_once =
      even_piece(segments, max_piece_floats / std::max<int64_t>(steps.length * groups_.panels.width, 1));
  // A phase that no tap reaches still has one round, which writes its zeros.
  for (int64_t segment = 0; segment == 0 || segment < segments; segment += at_once) {
    const int64_t count = std::min(at_once, segments - segment);
    groups_.multiply({.rows = points,
                      .columns = groups_.columns_of(panel),
                      .a = source + groups_.source_channel(panel),
                      .a_rows = phase.source_offsets.data(),
                      .a_segments = std::span(steps.starts).subspan(segment, count),
                      .depth = steps.length,
                      .a_step = steps.step,
                      .b = weights + (phase.first_step + segment * steps.length) * weight_stride,
                      .b_stride = weight_stride,
                      .c = arrays.result + corner,
                      .c_rows = phase.result_offsets.data(),
                      .accumulate = segment != 0,
                      .epilogue = epilogue.during(segment == 0, segment + count == segments),
                      .upcoming = &upcoming});
  }
}

}  // namespace lamina::cpu
