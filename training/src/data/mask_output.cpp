#include "data/mask_output.h"

#include <lamina/io/internal/ascii.h>
#include <lamina/io/internal/streams.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/losses/distance_losses.h"
#include "core/losses/loss_facts.h"
#include "core/model/model_state.h"
#include "data/mask_encoding.h"
#include "data/model_data.h"
#include "data/parallel.h"
#include "data/picture_rows.h"
#include "data/source_opening.h"

namespace lamina::detail {
namespace {

namespace fs = std::filesystem;

bool names_png(const std::string& path) { return io::lower_case(path).ends_with(".png"); }

void require_segmenter(const Model& model) {
  if (has_masks(encoding_of(model).value_or(Encoding()))) return;
  const std::optional<Loss> loss = model.compiled() ? losses_of(model).at(0) : std::nullopt;
  const OutputKind kind = kind_of(model, 0);
  const bool is_one_of_two =
      model.outputs()[0].shape()[3] == 1 && ((loss && is_binary_crossentropy(*loss)) || kind.is_probability());
  require((!loss || !is_distance(*loss)) &&
              (is_one_of_two || kind.form == OutputKind::Form::softmax || (loss && class_axis_of(*loss))),
          "PNG files are for masks, but this model gives numbers for each pixel, and no class. Write a .npy or .h5.");
}

/// Turns a picture's scores into a mask like those of the training data. A model from elsewhere gives class numbers.
class MaskPainter {
 public:
  explicit MaskPainter(const Model& model)
      : units_(model.outputs()[0].shape()[3]), threshold_(static_cast<float>(threshold_of(model, 0))) {
    const Encoding encoding = encoding_of(model).value_or(Encoding());
    if (!has_masks(encoding)) {
      for (MaskValue number = 0; number < std::max<int64_t>(units_, 2); ++number) values_.push_back(number);
      return;
    }
    const MaskEncoding masks = mask_encoding_of(encoding);
    for (const std::string& name : encoding.targets[0].categories) {
      const auto found = std::ranges::find(masks.classes, name);
      values_.push_back(found != masks.classes.end() ? masks.values[found - masks.classes.begin()] : 0);
    }
    require(units_ == 1 ? values_.size() == 2 : units_ >= std::ssize(values_),
            "the model's encoding has {} classes, but its output has {} channels.", values_.size(), units_);
    const MaskValue largest = std::ranges::max(values_);
    if (masks.palette.empty() || largest > brightest_value) return;
    for (MaskValue index = 0; index <= largest; ++index) {
      const int rgb =
          rgb_of(index < std::ssize(masks.palette) && masks.palette[index] >= 0 ? masks.palette[index] : index);
      for (const int shift : {16, 8, 0}) palette_.push_back(static_cast<uint8_t>(rgb >> shift));
    }
  }

  /// The scores are stretched before the class is chosen, which gives smoother edges than stretching the classes.
  io::Picture paint(const float* scores, const Shape& from, int64_t height, int64_t width) const {
    const MaskValue largest = std::ranges::max(values_);
    io::Picture mask = {height, width, is_color(largest) ? 3 : 1};
    mask.value_bytes = !is_color(largest) && largest > brightest_value ? 2 : 1;
    mask.palette = palette_;
    mask.allocate();
    const int64_t row_size = int64_t{from[2]} * units_;
    std::vector<float> line(row_size), pixel(units_);
    for (int64_t y = 0; y < height; ++y) {
      blend(scores, from[1], row_size, y, height, line.data());
      for (int64_t x = 0; x < width; ++x) {
        blend(line.data(), from[2], units_, x, width, pixel.data());
        const int64_t number =
            units_ == 1 ? int64_t{pixel[0] > threshold_}
                        : std::max_element(pixel.begin(), pixel.begin() + std::ssize(values_)) - pixel.begin();
        put(mask, y * width + x, values_[number]);
      }
    }
    return mask;
  }

 private:
  /// Writes item `place` of `places`, by linear interpolation between `count` items of `size` values.
  static void blend(const float* items, int64_t count, int64_t size, int64_t place, int64_t places, float* target) {
    const double center = static_cast<double>((2 * place + 1) * count - places) / static_cast<double>(2 * places);
    const auto first = static_cast<int64_t>(std::max(center, 0.0)), second = std::min(first + 1, count - 1);
    const auto share = static_cast<float>(std::max(center, 0.0) - static_cast<double>(first));
    for (int64_t i = 0; i < size; ++i)
      target[i] = items[first * size + i] + (items[second * size + i] - items[first * size + i]) * share;
  }

  static void put(io::Picture& mask, int64_t pixel, MaskValue value) {
    if (mask.value_bytes == 2) {
      reinterpret_cast<uint16_t*>(mask.values.get())[pixel] = static_cast<uint16_t>(value);
      return;
    }
    const int rgb = rgb_of(value);
    for (int64_t channel = 0; channel < mask.channels; ++channel)
      mask.values[pixel * mask.channels + channel] = static_cast<uint8_t>(rgb >> (16 - 8 * channel));
  }

  int64_t units_;
  float threshold_;
  /// The value of each class.
  std::vector<MaskValue> values_;
  std::vector<uint8_t> palette_;
};

/// Each mask keeps its picture's path below the one folder of `inputs`, or else below the folder that all share.
Paths mask_paths_for(const Paths& pictures, const std::vector<std::string>& inputs, const fs::path& output) {
  if (names_png(output.string())) {
    require(pictures.size() == 1, "there are {} pictures, so the output must be a folder, as in masks/.",
            pictures.size());
    return {output};
  }
  const auto plain = [](const fs::path& path) { return fs::absolute(path).lexically_normal(); };
  std::error_code ignored;
  fs::path root =
      plain(inputs.size() == 1 && fs::is_directory(inputs[0], ignored) ? inputs[0] / fs::path("any") : pictures[0])
          .parent_path();
  for (const fs::path& picture : pictures) {
    while (*plain(picture).lexically_relative(root).begin() == "..") root = root.parent_path();
  }
  Paths paths;
  for (const fs::path& picture : pictures)
    paths.push_back(output / plain(picture).lexically_relative(root).replace_extension(".png"));
  return paths;
}

/// Only a mask that `predict` wrote may be replaced: the folder of the true masks has files of the very same names.
void guard_masks(const Paths& pictures, const Paths& masks) {
  std::set<std::pair<uint64_t, uint64_t>> inputs;
  for (const fs::path& picture : pictures) {
    const io::FileStamp stamp = io::stamp_of(picture);
    inputs.emplace(stamp.device, stamp.inode);
  }
  std::map<fs::path, size_t> writers;
  for (size_t i = 0; i < masks.size(); ++i) {
    located({masks[i].string()}, [&] {
      const fs::path& other = pictures[writers.try_emplace(masks[i], i).first->second];
      require(other.lexically_normal() == pictures[i].lexically_normal(),
              "this would be the mask of both {} and {}. Rename one of them.", other.string(), pictures[i].string());
      const io::FileStamp stamp = io::stamp_of(masks[i]);
      if (stamp == io::FileStamp()) return;
      require(!inputs.contains({stamp.device, stamp.inode}),
              "this is also a picture to read, which would be lost. Give the output another folder.");
      require(io::is_own_png(masks[i]),
              "this file is no earlier output of lamina, and would be lost. Give the output another folder.");
    });
  }
}

/// Masks among the pictures would pass for pictures in the next run or prediction.
void require_own_folder(const std::vector<std::string>& inputs, const std::string& output) {
  for (const std::string& input : inputs) {
    std::error_code ignored;
    if (fs::is_directory(input, ignored) && fs::equivalent(input, output, ignored))
      refuse_at({output},
                "this is the folder of the pictures, among which the masks would pass for pictures. Give the output "
                "another folder.");
  }
}

void make_folder_of(const fs::path& file) {
  std::error_code error;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), error);
  if (error) refuse_at({file.parent_path().string()}, "the folder cannot be made: {}.", error.message());
}

}  // namespace

bool asks_for_masks(const Model& model, const std::string& output) {
  std::error_code ignored;
  return model.outputs().size() == 1 && model.outputs()[0].rank() == 4 && !io::is_standard_output(output) &&
         (!fs::path(output).has_extension() || names_png(output) || fs::is_directory(output, ignored));
}

void predict_masks(const Model& model, const std::vector<std::string>& x, const std::string& output,
                   const PredictFileOptions& options) {
  located({output}, [&] {
    require_segmenter(model);
    require(options.batch_size > 0, "'batch_size' must be more than 0, got {}.", options.batch_size);
    require(options.keep.empty() && !options.probabilities,
            "a mask holds only classes. For --keep write a .csv, and for probabilities a .npy or .h5.");
  });
  const std::unique_ptr<Samples> samples = open_named(model, x);
  if (samples == nullptr || !samples->encoding.has_pictures)
    refuse_at({"--x"}, "masks get the names and sizes of their pictures, so it must be pictures, or a folder of them.");
  const std::vector<std::string> inputs = paths_named(model, x);
  const Ints items = samples->items();
  Paths pictures;
  for (const int64_t item : items) pictures.push_back(samples->picture_of(item));
  const Paths masks = located({output}, [&] { return mask_paths_for(pictures, inputs, output); });
  guard_masks(pictures, masks);
  require_own_folder(inputs, output);

  const std::string place = inputs.size() == 1 ? inputs[0] : "--x";
  const Dataset rows = located({place}, [&] {
    return dataset_for(model, samples->encoding, samples->examples(items, {}), place, Purpose::predicting);
  });
  for (const std::string& note : samples->notes) warn(note);
  const MaskPainter painter(model);
  // The scores of all pictures at once may not fit into memory.
  for (int64_t first = 0; first < rows.rows(); first += options.batch_size) {
    const Dataset batch = rows.skip(first).take(options.batch_size);
    const Tensor scores =
        ops::cast(Tensors(model.predict(batch, {.batch_size = options.batch_size})).at(0), DType::float32);
    const std::span<const float> values = scores.values<float>();
    const int64_t size = std::ssize(values) / batch.rows();
    for_each_in_parallel(batch.rows(), [&](int64_t row) {
      const fs::path &picture_path = pictures[first + row], &path = masks[first + row];
      const std::span<const float> own = values.subspan(row * size, size);
      if (std::ranges::any_of(own, [](float score) { return std::isnan(score); }))
        throw Error(format_text("the prediction for {} is NaN, so it has no mask.", picture_path.string()));
      const io::Picture picture = io::read_picture(picture_path, 1, io::PictureReading::as_keras);
      const io::Picture mask =
          painter.paint(own.data(), scores.shape(), picture.upright_height(), picture.upright_width());
      make_folder_of(path);
      io::write_file(path, io::stored_png_of(mask));
    });
  }
}

}  // namespace lamina::detail
