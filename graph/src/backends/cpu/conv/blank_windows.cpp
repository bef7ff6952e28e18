#include "backends/cpu/conv/blank_windows.h"

#include <algorithm>
#include <atomic>
#include <span>

namespace lamina::cpu {
namespace {

class ExactBlanks final : public Convolver {
 public:
  ExactBlanks(ConvolverPtr inner, const Volume& volume, int64_t filters, ScratchLayout& layout)
      : inner_(std::move(inner)),
        volume_(volume),
        filters_(filters),
        blank_points_(layout.add<bool>(volume.batch * volume.y.input * volume.x.input)),
        blank_windows_(layout.add<bool>(volume.batch * volume.y.output * volume.x.output)),
        pictures_(volume.batch, 8 * volume.y.input * volume.x.input) {}

  std::vector<int64_t> band_starts() const override { return inner_->band_starts(); }

  void run(const Arrays& arrays) const override {
    // Training soon moves every bias away from 0, and a batch norm moves its input. The search then costs nothing.
    const float* bias = arrays.epilogue.bias;
    const bool is_moved = bias != nullptr && std::find(bias, bias + filters_, 0.0F) == bias + filters_;
    if (is_moved || arrays.moments != nullptr) return inner_->run(arrays);

    std::atomic<bool> has_blanks = false;
    pictures_.run([&](int64_t first, int64_t count) {
      for (int64_t picture = first; picture < first + count; ++picture) {
        if (mark_blanks(arrays, picture)) has_blanks = true;
      }
    });
    Arrays marked = arrays;
    if (has_blanks) marked.is_blank = blank_windows_.in(arrays.scratch);
    inner_->run(marked);
  }

 private:
  /// Returns whether the picture has a blank window.
  bool mark_blanks(const Arrays& arrays, int64_t picture) const {
    const int64_t points = volume_.y.input * volume_.x.input, channels = volume_.channels;
    bool* const is_blank = blank_points_.in(arrays.scratch) + picture * points;
    for (int64_t point = 0; point < points; ++point) {
      const float* values = arrays.source + (picture * points + point) * channels;
      is_blank[point] = std::all_of(values, values + channels, [](float value) { return value == 0; });
    }
    const std::span windows(blank_windows_.in(arrays.scratch) + picture * volume_.y.output * volume_.x.output,
                            static_cast<size_t>(volume_.y.output * volume_.x.output));
    bool* window = windows.data();
    for (int64_t row = 0; row < volume_.y.output; ++row) {
      for (int64_t column = 0; column < volume_.x.output; ++column) *window++ = is_window_blank(is_blank, row, column);
    }
    return std::ranges::find(windows, true) != windows.end();
  }

  bool is_window_blank(const bool* is_blank, int64_t row, int64_t column) const {
    const prim::WindowAxis &y = volume_.y, &x = volume_.x;
    const int64_t top = row - y.pad_before, left = column - x.pad_before;
    for (int64_t i = std::max<int64_t>(top, 0); i < std::min(top + y.size, y.input); ++i) {
      for (int64_t j = std::max<int64_t>(left, 0); j < std::min(left + x.size, x.input); ++j) {
        if (!is_blank[i * x.input + j]) return false;
      }
    }
    return true;
  }

  ConvolverPtr inner_;
  Volume volume_;
  int64_t filters_;
  ScratchArray<bool> blank_points_, blank_windows_;
  Chunks pictures_;
};

}  // namespace

ConvolverPtr with_exact_blanks(ConvolverPtr winograd, const Volume& volume, int64_t filters, ScratchLayout& layout) {
  return std::make_shared<ExactBlanks>(std::move(winograd), volume, filters, layout);
}

}  // namespace lamina::cpu
