#include "data/mask_samples.h"

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/text.h>

#include <algorithm>

#include "core/model/model_state.h"
#include "data/extended_dataset.h"
#include "data/mask_encoding.h"
#include "data/model_data.h"
#include "data/picture_files.h"
#include "data/picture_rows.h"
#include "data/shared_reading.h"

namespace lamina::detail {

/// The classes of the pixels of some items.
class MaskRows {
 public:
  MaskRows(std::shared_ptr<const std::vector<MaskFile>> files, Ints items, const Encoding& encoding)
      : files_(std::move(files)), items_(std::move(items)), classes_(classes_of_entries(*files_, encoding)) {}

  /// Calls `use(class_number, length)` for each run of a row.
  template <class Use>
  void for_each_run(int64_t row, const Use& use) const {
    const int64_t item = items_[row];
    for (const MaskFile::Run& run : (*files_)[item].runs) use(classes_[item][run.entry], int{run.length});
  }

  bool has_unlabelled_pixels() const {
    return std::ranges::any_of(items_, [&](int64_t item) { return std::ranges::count(classes_[item], no_class) > 0; });
  }

  uint32_t checksum() const {
    uint32_t sum = 0;
    std::vector<int16_t> pixels;
    for (int64_t row = 0; row < std::ssize(items_); ++row) {
      pixels.clear();
      for_each_run(row,
                   [&](int number, int length) { pixels.insert(pixels.end(), length, static_cast<int16_t>(number)); });
      sum = io::checksum({reinterpret_cast<const char*>(pixels.data()), pixels.size() * sizeof(int16_t)}, sum);
    }
    return sum;
  }

 private:
  std::shared_ptr<const std::vector<MaskFile>> files_;
  Ints items_;
  std::vector<std::vector<int>> classes_;
};

namespace {

class MaskSamples final : public Samples {
 public:
  MaskSamples(const std::string& path, Encoding given) {
    encoding = std::move(given);
    MaskPairs pairs = pair_with_masks(path, encoding.source.masks, notes);
    pictures_ = std::make_shared<const Paths>(std::move(pairs.pictures));
    mask_paths_ = std::move(pairs.masks);
  }

  Ints items() const override { return numbers_below(std::ssize(*pictures_)); }
  std::vector<Ints> items_by_class() const override { return {items()}; }
  std::vector<uint32_t> fingerprints(const Ints& items) const override { return file_checksums(*pictures_, items); }
  Location where(int64_t item) const override { return {picture_of(item)}; }
  std::filesystem::path picture_of(int64_t item) const override { return (*pictures_)[item]; }

  // The names of classes tell a model nothing, and a split must not change their numbers.
  void learn(const Ints& /*training*/) override {
    encoding.rounds_pixels = is_worth_rounding(std::ssize(*pictures_), encoding.shape());
    located({encoding.source.masks}, [&] { learn_masks(*masks(), encoding, notes); });
  }

  Examples examples(const Ints& items, const std::vector<std::string>& /*keep*/) const override {
    Examples result = {std::ssize(items)};
    result.masks = std::make_shared<const MaskRows>(masks(), items, encoding);
    add_picture_rows(result, pictures_, items, encoding, [masks = masks()](int64_t item, const io::Picture& picture) {
      const MaskFile& mask = (*masks)[item];
      require(picture.upright_height() == mask.height && picture.upright_width() == mask.width,
              "the picture has {} by {} pixels{}, but its mask {} has {} by {}. Both must have the same size.",
              picture.upright_width(), picture.upright_height(),
              picture.is_transposed() ? " once it is turned as its EXIF tag says" : "", mask.path.string(), mask.width,
              mask.height);
    });
    return result;
  }

 private:
  const std::shared_ptr<const std::vector<MaskFile>>& masks() const {
    if (masks_ != nullptr) return masks_;
    const Shape shape = encoding.shape();
    std::vector<MaskFile> files(mask_paths_.size());
    require_all_readable("masks", failures_of(std::ssize(files), [&](int64_t item) {
                           files[item] = read_mask(mask_paths_[item], shape[0], shape[1]);
                         }));
    return masks_ = std::make_shared<const std::vector<MaskFile>>(std::move(files));
  }

  std::shared_ptr<const Paths> pictures_;
  Paths mask_paths_;
  mutable std::shared_ptr<const std::vector<MaskFile>> masks_;
};

/// Makes a batch's targets and weights.
struct MaskBatches {
  std::shared_ptr<const MaskRows> masks;
  int64_t height, width;
  /// 0 for class numbers, 1 for the probability of the second class, and more for one-hot targets.
  int64_t units;
  bool has_weights;

  template <class Value, class Convert>
  Tensor pixels_of(std::span<const int64_t> rows, DType dtype, const Convert& convert) const {
    Tensor pixels = allocate_tensor({{rows.size(), height, width}, dtype});
    Value* next = elements_of<Value>(pixels);
    for (const int64_t row : rows)
      masks->for_each_run(row, [&](int number, int length) { next = std::fill_n(next, length, convert(number)); });
    return pixels;
  }

  Tensor targets_of(std::span<const int64_t> rows) const {
    if (units == 0) return pixels_of<int32_t>(rows, DType::int32, [](int number) { return std::max(number, 0); });
    Tensor targets = allocate_tensor({{rows.size(), height, width, units}});
    float* next = elements_of<float>(targets);
    std::fill_n(next, int64_t{targets.shape().elements()}, 0.0F);
    for (const int64_t row : rows) {
      masks->for_each_run(row, [&](int number, int length) {
        const int unit = units == 1 ? number - 1 : number;
        for (int64_t pixel = 0; unit >= 0 && pixel < length; ++pixel) next[pixel * units + unit] = 1;
        next += length * units;
      });
    }
    return targets;
  }

  void add_to(Data& batch, std::span<const int64_t> rows) const {
    batch.y = targets_of(rows);
    if (!has_weights) return;
    batch.sample_weight = pixels_of<float>(rows, DType::float32, [](int number) { return number >= 0 ? 1.0F : 0.0F; });
  }
};

}  // namespace

std::unique_ptr<Samples> open_masked_pictures(const std::string& path, Encoding encoding, Purpose purpose) {
  require(!encoding.source.masks.empty(),
          "the model was trained on masks, so it needs theirs too. Write {{images: FOLDER, masks: FOLDER}}.");
  require(purpose == Purpose::learning || has_masks(encoding), "the model was not trained on masks, so it takes none.");
  return std::make_unique<MaskSamples>(path, std::move(encoding));
}

void require_output_for_masks(const Model& model, const Encoding& encoding) {
  require(model.outputs().size() == 1, "masks are the target of one output, but the model has {}.",
          model.outputs().size());
  const Shape &shape = model.outputs()[0].shape(), size = encoding.shape();
  const Categories& classes = encoding.targets.at(0).categories;
  const std::string name = model.output_names()[0];
  require(
      shape.rank() == 4 && compatible(shape[1], size[0]) && compatible(shape[2], size[1]) && shape[3].known(),
      "the masks have {} rows of {} pixels, so the output '{}' needs the shape (batch, {}, {}, classes); it has {}.",
      size[0], size[1], name, size[0], size[1], shape);
  const std::optional<Loss> loss = losses_of(model).at(0);
  constexpr size_t most_listed = 12;
  const Names listed =
      std::vector(classes.begin(), classes.begin() + std::min<int64_t>(std::ssize(classes), most_listed));
  require(!loss || has_units_for(std::ssize(classes), shape[3], *loss),
          "the masks have {} classes ({}{}), but the model's output '{}' has {} {}.", classes.size(), to_text(listed),
          classes.size() > most_listed ? ", …" : "", name, shape[3], shape[3] == 1 ? "channel" : "channels");
}

Dataset with_masks(const Dataset& inputs, const Model& model, const Encoding& encoding,
                   const std::shared_ptr<const MaskRows>& masks) {
  require_output_for_masks(model, encoding);
  const Shape size = encoding.shape();
  const bool is_sparse = traits_of(losses_of(model), 0).class_axis.has_value();
  const MaskBatches batches = {masks, size[0], size[1], is_sparse ? 0 : int64_t{model.outputs()[0].shape()[3]},
                               masks->has_unlabelled_pixels()};
  model.model_state().steps->objective.skip_unweighted_pixels();
  const uint32_t checksum = masks->checksum();
  require_same_data(checksum, encoding.source.masks);
  return extended(inputs, "masks", checksum,
                  [batches](const RowRequest& request, Data& batch) { batches.add_to(batch, request.rows); });
}

}  // namespace lamina::detail
