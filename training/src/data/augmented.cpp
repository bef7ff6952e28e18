#include "data/augmented.h"

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/layers/augmentation.h>
#include <lamina/layers/resizing.h>

#include <algorithm>

#include "core/datasets/row_order.h"
#include "core/fit/array_split.h"
#include "data/extended_dataset.h"

namespace lamina::detail {
namespace {

/// Batches are made on the host, whichever device trains.
constexpr auto augmenting_device = "cpu";

bool has_same_pixels(const Shape& array, const Shape& pictures) {
  return array.rank() >= 3 && array[1] == pictures[1] && array[2] == pictures[2];
}

/// The compiled draw for a batch: its inputs, targets and weights in one list.
class Augmentation {
 public:
  Augmentation(std::vector<Layer> layers, const Model& model, const Data& sample) : layers_(std::move(layers)) {
    const auto is_picture = [](const Tensor& input) { return input.rank() == 4; };
    const Tensors& inputs = model.inputs();
    require(std::ranges::count_if(inputs, is_picture) == 1,
            "'augment' needs one input of pictures, with the shape (batch, height, width, channels).");
    picture_ = std::ranges::find_if(inputs, is_picture) - inputs.begin();
    inputs_ = inputs.size();
    taken_ = inputs[picture_].shape();
    for (const Layer& layer : layers_) require_suits(layer, sample);
  }

  Tensors draw(const Tensor& key, Tensors arrays) const {
    // The plan reads the key that it has just written, so batches that are made at once do not meet.
    seed_.state().assign(key);
    const Tensor given = arrays[picture_];
    PictureBatch batch = {given.rank() == 3 ? ops::expand_dims(given, -1) : given};
    const auto part_for = [&](size_t i) {
      return has_same_pixels(arrays[i].shape(), given.shape()) ? &batch.segmentation_masks : &batch.labels;
    };
    for (size_t i = inputs_; i < arrays.size(); ++i) part_for(i)->push_back(arrays[i]);
    for (const Layer& layer : layers_) batch = augment(layer, batch, seed_);
    if (!compatible(batch.images.shape()[1], taken_[1]) || !compatible(batch.images.shape()[2], taken_[2]))
      stretch(batch, given.shape());
    for (size_t i = arrays.size(); i-- > inputs_;) {
      Tensors& part = *part_for(i);
      arrays[i] = part.back();
      part.pop_back();
    }
    const Tensor pixels = is_floating(given.dtype()) ? batch.images : ops::floor(batch.images + 0.5);
    arrays[picture_] = ops::cast(given.rank() == 3 ? ops::squeeze(pixels, -1) : pixels, given.dtype());
    return arrays;
  }

 private:
  void require_suits(const Layer& layer, const Data& sample) const {
    const Shape& pictures = sample.x[picture_].shape();
    require(!layer.traits().mixes_rows || inputs_ == 1, "{} mixes pictures, and cannot mix the model's other inputs.",
            layer.class_name());
    for (const Tensor& target : sample.y) {
      if (has_same_pixels(target.shape(), pictures)) continue;
      require(!layer.traits().mixes_rows || is_floating(target.dtype()),
              "{} blends the targets, which class numbers do not allow. Use the loss categorical_crossentropy.",
              layer.class_name());
      const int64_t pixels = int64_t{pictures[1]} * int64_t{pictures[2]};
      const bool has_places = target.rank() >= 4 || (target.rank() == 3 && target.shape()[1] == pixels) ||
                              (target.rank() == 2 && target.shape()[1] == pixels && pixels > 1);
      require(!has_places || !(layer.traits().moves_pixels || layer.traits().mixes_rows),
              "{} cannot move targets of shape {} with pictures of shape {}. They need the same height and width.",
              layer.class_name(), Shape(target.shape().begin() + 1, target.shape().end()),
              Shape(pictures.begin() + 1, pictures.end()));
    }
  }

  /// A crop is stretched back for a model that takes only one size.
  static void stretch(PictureBatch& batch, const Shape& size) {
    const auto resized = [&](const Tensor& array, const char* interpolation) {
      const Resizing resizing({.height = static_cast<int>(size[1]),
                               .width = static_cast<int>(size[2]),
                               .interpolation = interpolation,
                               .name = "stretch_crop"});
      const Tensor values =
          resizing(ops::cast(array.rank() == 3 ? ops::expand_dims(array, -1) : array, DType::float32));
      return ops::cast(array.rank() == 3 ? ops::squeeze(values, -1) : values, array.dtype());
    };
    batch.images = resized(batch.images, "bilinear");
    for (Tensor& mask : batch.segmentation_masks) mask = resized(mask, "nearest");
  }

  std::vector<Layer> layers_;
  SeedGenerator seed_{0};
  size_t picture_ = 0, inputs_ = 0;
  Shape taken_;
};

Tensors arrays_of(const Data& batch) {
  Tensors arrays = batch.x;
  for (const TensorList* part : {&batch.y, &batch.sample_weight})
    arrays.insert(arrays.end(), part->begin(), part->end());
  return arrays;
}

}  // namespace

std::vector<Layer> augmentation_in(const Config& list) {
  std::vector<Layer> layers;
  for (const Config& entry : list.is_null() ? std::vector<Config>() : list.one_or_more()) {
    if (entry.is_null()) refuse_at(entry.where(), "'augment' has an empty item.");
    layers.push_back(Layer::from_config(entry));
    located(entry.where(), [&] { require_augmentation({layers.back()}); });
  }
  return layers;
}

void require_augmentation(const std::vector<Layer>& layers) {
  for (const Layer& layer : layers) {
    require(layer.traits().is_augmentation,
            "'augment' takes the layers that change pictures at random, such as RandomFlip. Put {} into the model.",
            layer.class_name());
    require(layer.config().arguments().take("data_format") != Config("channels_first"),
            "in 'augment', pictures have their channels last. Leave the 'data_format' of {} out.", layer.class_name());
  }
}

Dataset augmented(const Dataset& dataset, const std::vector<Layer>& layers, const Model& model) {
  if (layers.empty()) return dataset;
  require_augmentation(layers);
  const EagerScope apart;
  const DeviceScope host(augmenting_device);
  const Data sample = dataset.read(Ints{0});
  const Function<Tensors(const Tensor&, const Tensors&)> draw(
      [augmentation = Augmentation(layers, model, sample)](const Tensor& key, const Tensors& arrays) {
        return augmentation.draw(key, arrays);
      },
      {.name = "augment"});
  const auto key_for = [](int64_t seed) { return tensor(Ints{seed, 0}, {2}); };
  // A layer that does not suit the data is refused here, and not in the first step.
  draw.concrete(key_for(0), arrays_of(sample));

  Config settings = Config::list();
  int64_t own_seed = 0;
  for (const Layer& layer : layers) {
    Config arguments = layer.config().arguments();
    arguments.take("name");
    if (const Config* seed = arguments.find("seed"); seed != nullptr && seed->is_number())
      own_seed = derived_seed(own_seed, seed->as_integer());
    settings.push_back(Config::map({{layer.class_name(), arguments}}));
  }
  const auto change = [draw, key_for, own_seed](const RowRequest& request, Data& batch) {
    if (!request.trains) return;
    const DeviceScope own_host(augmenting_device);
    const Tensors arrays = draw(key_for(derived_seed(request.seed, own_seed)), arrays_of(batch));
    auto next = arrays.begin();
    for (TensorList* part : {&batch.x, &batch.y, &batch.sample_weight}) {
      for (Tensor& array : *part) array = *next++;
    }
  };
  DatasetState state = extended(dataset, "augment", settings, change).state();
  if (state.items == nullptr) state.items = std::make_shared<const Fingerprints>(row_fingerprints(dataset));
  // Nothing that is computed from a row may be kept for the next epoch.
  state.runs_users_code = true;
  return Dataset(std::move(state));
}

}  // namespace lamina::detail
