#pragma once

// Antialiased resizing with the very bytes that Pillow gives, which published models were trained and scored on.

#include <cstdint>
#include <vector>

#include "picture_reader.h"

namespace lamina::io {

enum class ResampleFilter : uint8_t { bilinear, bicubic, lanczos };

/// One axis of a picture is resized to `resized` places, of which `count` from `first` on are kept.
struct ResampledAxis {
  int64_t resized, first, count;
};

/// The input places that one output place averages: `weights.size()` of them from `first` on. The weights sum to 1.
struct FilterTaps {
  int64_t first = 0;
  std::vector<double> weights;
};

/// Keys's cubic convolution kernel, which has this slope at distance 1.
double keys_cubic(double distance, double slope);
/// The taps of output `place`, where an axis of `inputs` places is resized to `outputs`.
FilterTaps filter_taps(ResampleFilter filter, int64_t inputs, int64_t outputs, int64_t place);

/// Turns the picture upright, resizes it, and writes the kept part as whole numbers from 0 to 255. Kept places outside
/// the resized picture are 0. Only the kept part is computed, so a long, thin picture costs no more than its own
/// pixels.
void resample_picture(const Picture& picture, ResampleFilter filter, const ResampledAxis& rows,
                      const ResampledAxis& columns, float* target);

}  // namespace lamina::io
