#pragma once

#include <lamina/graph/tensor.h>

#include "report/confusion.h"

namespace lamina::detail {

/// A few of a segmenter's pictures with their true and predicted masks, small enough for a page.
struct MaskGallery {
  struct Mask {
    int64_t height, width;
    /// Negative where a pixel has no class.
    std::vector<int> classes;
  };
  struct Sample {
    /// From 0 to 255, with 1 or 3 channels.
    Tensor picture;
    Mask truth, predicted;
  };

  std::vector<Sample> samples = {};
  int64_t rows_seen = 0;
  /// The place of the output's Confusion among the others.
  size_t confusion = 0;

  /// Takes some rows of a batch, so that the samples are evenly spread over `all_rows`. The masks have this size.
  void offer(const Tensor& pictures, int64_t height, int64_t width, const std::vector<int>& truths,
             const std::vector<int>& predicted, int64_t all_rows);
};

/// `confusion` gives the names of the classes.
std::string masks_html(const MaskGallery& masks, const Confusion& confusion);

}  // namespace lamina::detail
