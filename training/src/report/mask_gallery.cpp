#include "report/mask_gallery.h"

#include <fmt/format.h>
#include <lamina/io/internal/pictures.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "report/markup.h"

namespace lamina::detail {
namespace {

constexpr int64_t most_mask_samples = 6, longest_sample_side = 192;
constexpr size_t most_named_colors = 40;

/// Of a picture that is too large, it keeps every so many rows and columns, and of its channels the first `kept`.
template <class Value>
struct Thinned {
  Thinned(const Value* all, int64_t full_height, int64_t full_width, int64_t channels = 1, int64_t kept = 1) {
    const int64_t step = (std::max(full_height, full_width) + longest_sample_side - 1) / longest_sample_side;
    height = (full_height + step - 1) / step, width = (full_width + step - 1) / step;
    for (int64_t pixel = 0; pixel < height * width; ++pixel) {
      const Value* first = all + (pixel / width * full_width + pixel % width) * step * channels;
      values.insert(values.end(), first, first + kept);
    }
  }

  int64_t height, width;
  std::vector<Value> values;
};

/// Arrays may have any range, and dim pictures would show little, so each gets the whole range of brightness.
Tensor shown_picture(const Tensor& pictures, int64_t row) {
  const int64_t height = pictures.shape()[1], width = pictures.shape()[2], channels = pictures.shape()[3];
  const int64_t kept = channels < 3 ? 1 : 3;
  const std::vector<float> all = pictures.to_vector<float>();
  Thinned<float> picture(&all[row * height * width * channels], height, width, channels, kept);
  for (float& value : picture.values) value = std::isfinite(value) ? value : 0;
  const auto [least, greatest] = std::ranges::minmax(picture.values);
  const double range = static_cast<double>(greatest) - least;
  for (float& value : picture.values)
    value = range > 0 ? static_cast<float>(255 * (static_cast<double>(value) - least) / range) : least;
  return tensor(picture.values, {picture.height, picture.width, kept});
}

/// Black for class 0, which is most often the background, and white for no class. Then come the colours of Okabe and
/// Ito, which colour-blind people tell apart, and then any.
uint32_t color_of(int label) {
  constexpr std::array<uint32_t, 8> first = {0x000000, 0xE69F00, 0x56B4E9, 0x009E73,
                                             0xF0E442, 0x0072B2, 0xD55E00, 0xCC79A7};
  if (label < 0) return 0xFFFFFF;
  return label < std::ssize(first) ? first[label] : (static_cast<uint32_t>(label) * 2654435761U) >> 8U;
}

Tensor colored(const MaskGallery::Mask& mask) {
  std::vector<float> values;
  for (const int label : mask.classes) {
    for (const unsigned shift : {16U, 8U, 0U}) values.push_back(static_cast<float>((color_of(label) >> shift) & 255U));
  }
  return tensor(values, {mask.height, mask.width, 3});
}

std::string picture_figure(const char* caption, const Tensor& pixels) {
  return format_text(R"(<figure><figcaption>{0}</figcaption><img alt="{0}" src="{1}"/></figure>)", caption,
                     io::png_url(pixels));
}

}  // namespace

void MaskGallery::offer(const Tensor& pictures, int64_t height, int64_t width, const std::vector<int>& truths,
                        const std::vector<int>& predicted, int64_t all_rows) {
  const int64_t count = std::min(most_mask_samples, all_rows);
  for (int64_t row = 0; row < pictures.shape()[0]; ++row, ++rows_seen) {
    if (rows_seen != std::ssize(samples) * all_rows / count) continue;
    const auto mask_in = [&](const std::vector<int>& classes) {
      Thinned<int> mask(&classes[row * height * width], height, width);
      return Mask{mask.height, mask.width, std::move(mask.values)};
    };
    samples.push_back({shown_picture(pictures, row), mask_in(truths), mask_in(predicted)});
  }
}

std::string masks_html(const MaskGallery& masks, const Confusion& confusion) {
  std::set<int> labels;
  std::string figures, colors;
  for (const MaskGallery::Sample& sample : masks.samples) {
    for (const MaskGallery::Mask* mask : {&sample.truth, &sample.predicted}) {
      for (const int label : mask->classes) labels.insert(std::max(label, -1));
    }
    figures += format_text("<div>{}{}{}</div>\n", picture_figure("picture", sample.picture),
                           picture_figure("true", colored(sample.truth)),
                           picture_figure("predicted", colored(sample.predicted)));
  }
  while (labels.size() > most_named_colors) labels.erase(std::prev(labels.end()));
  for (const int label : labels) {
    colors += fmt::format(R"(<span><i style="background: #{:06x}"></i>{}</span> )", color_of(label),
                          label < 0 ? "no class" : escaped(shortened(confusion.name_of(label), 24)));
  }
  return format_text("<p class=\"colors\">{}</p>\n<div class=\"masks\">{}</div>\n", colors, figures);
}

}  // namespace lamina::detail
