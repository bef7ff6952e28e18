#include "backends/cpu/conv/blank_windows.h"

#include <algorithm>

namespace lamina::cpu {
namespace {

class ExactBlanks final : public Convolver {
 public:
  ExactBlanks(ConvolverPtr inner, const Volume& volume, int64_t filters, ScratchLayout& layout)
      : inner_(std::move(inner)),
        volume_(volume),
        filters_(filters),
        is_blank_(layout.add<bool>(volume.batch * volume.y.input * volume.x.input)),
        pictures_(volume.batch, 8 * volume.y.input * volume.x.input) {}

  std::vector<int64_t> band_starts() const override { return inner_->band_starts(); }

  void run(const Arrays& arrays) const override {
    inner_->run(arrays);
    // Training soon moves every bias away from 0, and this pass then costs nothing.
    const float* bias = arrays.epilogue.bias;
    if (bias != nullptr && std::find(bias, bias + filters_, 0.0F) == bias + filters_) return;
    pictures_.run([&](int64_t first, int64_t count) {
      for (int64_t picture = first; picture < first + count; ++picture) clear_blanks(arrays, picture);
    });
  }

 private:
  void clear_blanks(const Arrays& arrays, int64_t picture) const {
    const int64_t points = volume_.y.input * volume_.x.input, channels = volume_.channels;
    bool* const is_blank = is_blank_.in(arrays.scratch) + picture * points;
    for (int64_t point = 0; point < points; ++point) {
      const float* values = arrays.source + (picture * points + point) * channels;
      is_blank[point] = std::all_of(values, values + channels, [](float value) { return value == 0; });
    }
    if (std::find(is_blank, is_blank + points, true) == is_blank + points) return;

    float* result = arrays.result + picture * volume_.y.output * volume_.x.output * filters_;
    for (int64_t point = 0; point < volume_.y.output * volume_.x.output; ++point, result += filters_) {
      if (!is_window_blank(is_blank, point / volume_.x.output, point % volume_.x.output)) continue;
      for (int64_t filter = 0; filter < filters_; ++filter) {
        // A NaN, as from an infinite weight, stays.
        if (result[filter] > 0 && (arrays.epilogue.bias == nullptr || arrays.epilogue.bias[filter] == 0))
          result[filter] = 0;
      }
    }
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
  ScratchArray<bool> is_blank_;
  Chunks pictures_;
};

}  // namespace

ConvolverPtr with_exact_blanks(ConvolverPtr winograd, const Volume& volume, int64_t filters, ScratchLayout& layout) {
  return std::make_shared<ExactBlanks>(std::move(winograd), volume, filters, layout);
}

}  // namespace lamina::cpu
