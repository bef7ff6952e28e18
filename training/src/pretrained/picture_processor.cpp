#include "pretrained/picture_processor.h"

#include <lamina/io/internal/configs.h>
#include <lamina/layers/preprocessing.h>

#include <algorithm>
#include <cmath>

#include "core/model/pixel_scale.h"

namespace lamina::detail {
namespace {

constexpr auto processor_file_name = "preprocessor_config.json";
constexpr int longest_side = 16384;

struct Preprocessing {
  /// The height and width of the model's input.
  std::vector<int> size = {};
  PictureResizing resizing = {};
  int channels = 3;
  double factor = 1.0 / 255;
  /// One value for each channel.
  std::vector<double> mean, deviation;
};

Config numbers(const std::vector<double>& values) { return write_value(values); }
Config imagenet_mean() { return numbers({0.485, 0.456, 0.406}); }
Config imagenet_deviation() { return numbers({0.229, 0.224, 0.225}); }

/// `defaults`, with each value that `given` has and that is not null.
Config overlaid(Config defaults, const Config& given) {
  for (const std::string& key : given.keys()) {
    if (!given.at(key).is_null()) defaults.set(key, given.at(key));
  }
  return defaults.set_where(given.where());
}

int side_in(const Config& given, std::string_view key) {
  if (given.as_integer() < 1 || given.as_integer() > longest_side)
    refuse_at(given.where(), "'{}' must be from 1 to {}, got {}.", key, longest_side, given);
  return static_cast<int>(given.as_integer());
}

int channels_in(const Config& given) {
  if (given.as_integer() != 1 && given.as_integer() != 3)
    refuse_at(given.where(), "the model takes pictures of {} channels, and only 1 and 3 are supported.", given);
  return static_cast<int>(given.as_integer());
}

std::vector<double> per_channel(const Config& settings, const char* key, int channels, bool is_divisor) {
  const Config& given = settings.at(key);
  std::vector<double> values;
  for (const Config& value : given.one_or_more()) values.push_back(value.as_real());
  if (values.size() == 1) values.resize(channels, values[0]);
  const Location where = given.where().file.empty() ? settings.where() : given.where();
  if (std::ssize(values) != channels)
    refuse_at(where, "'{}' has {} values, but the model takes {} channels.", key, values.size(), channels);
  if (is_divisor && std::ranges::count(values, 0) > 0) refuse_at(where, "'{}' holds a 0, but is divided by.", key);
  return values;
}

double crop_share_in(const Config& settings) {
  const Config& given = settings.at("crop_pct");
  if (given.as_real() >= 0.01 && given.as_real() <= 100) return given.as_real();
  refuse_at(given.where(), "'crop_pct' must be from 0.01 to 100, got {}.", given);
}

/// The share for which `uncropped` gives `resized` again, in spite of rounding.
double share_of(int kept, int resized) {
  const double share = static_cast<double>(kept) / resized;
  return uncropped(kept, share) == resized ? share : std::nextafter(share, 0);
}

/// "ViT" for ViTImageProcessor, its variants, and the older ViTFeatureExtractor.
std::string processor_kind(const Config& settings, const char* usual) {
  const Config* type = settings.find("image_processor_type");
  if (type == nullptr || type->is_null()) type = settings.find("feature_extractor_type");
  const std::string name = type != nullptr && !type->is_null() ? type->as_text() : usual;
  std::string kind = name.substr(0, std::min(name.find("ImageProcessor"), name.find("FeatureExtractor")));
  if (kind == "Bit" || kind == "ConvNext" || kind == "DeiT" || kind == "ViT") return kind;
  refuse_at(type->where(), "the image processor {} is not supported. These are: BiT's, ConvNeXt's, DeiT's and ViT's.",
            name);
}

/// The defaults of that processor's class in Transformers.
Config processor_defaults(const std::string& kind) {
  const bool is_bit = kind == "Bit", is_deit = kind == "DeiT";
  return Config::map({{"do_resize", true},
                      {"size", kind == "ConvNext" ? 384 : (is_deit ? 256 : 224)},
                      {"resample", kind == "ViT" ? 2 : 3},
                      {"crop_pct", 0.875},
                      {"do_center_crop", is_bit || is_deit},
                      {"crop_size", 224},
                      {"do_pad", false},
                      {"do_rescale", true},
                      {"rescale_factor", 1.0 / 255},
                      {"do_normalize", true},
                      {"image_mean", is_bit ? numbers({0.48145466, 0.4578275, 0.40821073}) : Config(0.5)},
                      {"image_std", is_bit ? numbers({0.26862954, 0.26130258, 0.27577711}) : Config(0.5)}});
}

/// One number for a shortest edge, or the height and the width.
std::vector<int> processor_size(const Config& settings, const char* key, bool number_is_edge) {
  const Config& given = settings.at(key);
  if (given.is_number() && number_is_edge) return {side_in(given, key)};
  if (!given.is_map()) return height_and_width(given, key);
  const Config sides = overlaid(Config::map(), given);
  if (sides.keys() == std::vector<std::string>{"shortest_edge"}) return {side_in(sides.at("shortest_edge"), key)};
  if (sides.keys().size() != 2 || sides.find("height") == nullptr || sides.find("width") == nullptr)
    refuse_at(given.where(), "'{}' is {}, and only a shortest_edge, or a height and a width, are supported.", key,
              given);
  return {side_in(sides.at("height"), key), side_in(sides.at("width"), key)};
}

void read_geometry(const Config& settings, const std::string& kind, Preprocessing& steps) {
  const auto require_setting = [&](const char* key, bool supported, const char* when) {
    if (settings.at(key).as_bool() != supported)
      refuse_at(settings.where(), "'{}' is {}, which is not supported{}.", key, !supported, when);
  };
  const bool is_convnext = kind == "ConvNext";
  const std::vector<int> resized = processor_size(settings, "size", is_convnext || kind == "Bit");
  PictureResizing& resizing = steps.resizing;
  require_setting("do_pad", false, "");
  require_setting("do_resize", true, ": the model needs pictures of one size");
  if (is_convnext) {
    require_setting("do_center_crop", false, " beside ConvNeXt's own crop");
    steps.size = {resized.front(), resized.back()};
    // From this size on, ConvNeXt stretches the whole picture.
    resizing.keeps_aspect = resized.size() == 1 && resized[0] < 384;
    if (resizing.keeps_aspect) resizing.height_share = resizing.width_share = crop_share_in(settings);
    return;
  }
  resizing.keeps_aspect = resized.size() == 1;
  if (resizing.keeps_aspect)
    require_setting("do_center_crop", true, " after a shortest_edge: pictures would differ in size");
  steps.size = settings.at("do_center_crop").as_bool() ? processor_size(settings, "crop_size", false) : resized;
  steps.size.resize(2, steps.size[0]);
  resizing.height_share = share_of(steps.size[0], resized.front());
  resizing.width_share = share_of(steps.size[1], resized.back());
}

Preprocessing read_processor(const Config& given, const char* usual, int channels) {
  const std::string kind = processor_kind(given, usual);
  const Config settings = overlaid(processor_defaults(kind), given);
  Preprocessing steps = {
      .channels = channels, .mean = std::vector(channels, 0.0), .deviation = std::vector(channels, 1.0)};
  read_geometry(settings, kind, steps);
  const Config& filter = settings.at("resample");
  if (filter.as_integer() < 1 || filter.as_integer() > 3)
    refuse_at(filter.where(), "'resample' is {}, and only 1 (Lanczos), 2 (bilinear) and 3 (bicubic) are supported.",
              filter);
  steps.resizing.filter = std::array{"lanczos", "bilinear", "bicubic"}.at(filter.as_integer() - 1);
  steps.factor = settings.at("do_rescale").as_bool() ? settings.at("rescale_factor").as_real() : 1;
  if (settings.at("do_normalize").as_bool()) {
    steps.mean = per_channel(settings, "image_mean", channels, false);
    steps.deviation = per_channel(settings, "image_std", channels, true);
  }
  located(settings.where(), [&] { check_options(steps.resizing, "its crop"); });
  return steps;
}

/// The same steps for another size, in the form of BiT's processor, which can say any. A size that is no square
/// stretches the picture.
Config processor_for_size(const Config& given, const char* usual, const Preprocessing& steps,
                          const std::vector<int>& size) {
  Config settings = overlaid(processor_defaults(processor_kind(given, usual)), given);
  for (const char* key : {"feature_extractor_type", "crop_pct"}) settings.take(key);
  const int64_t height = uncropped(size[0], steps.resizing.height_share),
                width = uncropped(size[1], steps.resizing.width_share);
  settings.set("image_processor_type", "BitImageProcessor");
  settings.set("size", steps.resizing.keeps_aspect && height == width
                           ? Config::map({{"shortest_edge", height}})
                           : Config::map({{"height", height}, {"width", width}}));
  settings.set("do_center_crop", true);
  settings.set("crop_size", Config::map({{"height", size[0]}, {"width", size[1]}}));
  return settings;
}

Pixels pixels_after(const Preprocessing& steps, Assembly& net) {
  net.encoding = Encoding{.source = {.size = steps.size, .color = steps.channels == 1 ? "gray" : "rgb"},
                          .has_pictures = true,
                          .pictures_as_shown = true,
                          .rounds_pixels = true,
                          .resizing = steps.resizing};
  std::vector<double> scale, offset;
  for (int channel = 0; channel < steps.channels; ++channel) {
    scale.push_back(steps.factor / steps.deviation[channel]);
    offset.push_back(-steps.mean[channel] / steps.deviation[channel]);
  }
  const Tensor input = Input({.shape = net.encoding->shape(), .name = "pixels"});
  const Rescaling scaling({.scale = GivenValues::from_config(numbers(scale)),
                           .offset = GivenValues::from_config(numbers(offset)),
                           .name = pixel_scaling_name});
  return {input, scaling(input)};
}

}  // namespace

std::vector<int> height_and_width(const Config& given, std::string_view key) {
  const std::vector<Config> sides = given.one_or_more();
  if (sides.empty() || sides.size() > 2)
    refuse_at(given.where(), "'{}' is one length, or [height, width]; got {}.", key, given);
  return {side_in(sides.front(), key), side_in(sides.back(), key)};
}

Pixels transformers_pixels(Assembly& net, const char* usual) {
  const int channels = channels_in(overlaid(Config::map({{"num_channels", 3}}), net.config()).at("num_channels"));
  const Config* own = net.file(processor_file_name);
  if (own == nullptr) {
    refuse_at({net.source()},
              "it has no {}, which says how the model's pictures were resized and scaled. Checkpoints of one family "
              "differ in that. Put the file beside config.json in a folder: write it with the image processor's "
              "save_pretrained, or copy it from the model that this one was tuned from.",
              processor_file_name);
  }
  Preprocessing steps = read_processor(*own, usual, channels);
  if (!net.picture_size.empty() && net.picture_size != steps.size) {
    const Config settings = processor_for_size(*own, usual, steps, net.picture_size);
    steps = read_processor(settings, usual, channels);
    // The recorded file says what the model really gets, and so Transformers does the same on the way back.
    net.files[processor_file_name] = io::to_json(settings) + "\n";
  }
  return pixels_after(steps, net);
}

Pixels timm_pixels(Assembly& net) {
  Config config = net.config();
  // timm's first checkpoints have these settings at the top.
  Config& given = config.find("pretrained_cfg") != nullptr ? *config.find("pretrained_cfg") : config;
  const Config settings = overlaid(Config::map({{"input_size", Config::list({3, 224, 224})},
                                                {"interpolation", "bicubic"},
                                                {"crop_pct", 0.875},
                                                {"crop_mode", "center"},
                                                {"mean", imagenet_mean()},
                                                {"std", imagenet_deviation()}}),
                                   given);
  const std::vector<Config>& shape = settings.at("input_size").items();
  if (shape.size() != 3) refuse_at(settings.at("input_size").where(), "'input_size' is [channels, height, width].");
  const Config& mode = settings.at("crop_mode");
  if (mode != Config("center") && mode != Config("squash"))
    refuse_at(mode.where(), "'crop_mode' is {}, and only center and squash are supported.", mode);
  const Config& filter = settings.at("interpolation");
  const int channels = channels_in(shape[0]);
  const double share = crop_share_in(settings);
  Preprocessing steps = {.size = {side_in(shape[1], "input_size"), side_in(shape[2], "input_size")},
                         .resizing = {filter.as_text(), share, share, mode == Config("center"), true},
                         .channels = channels,
                         .mean = per_channel(settings, "mean", channels, false),
                         .deviation = per_channel(settings, "std", channels, true)};
  located(filter.where(), [&] { check_options(steps.resizing, "the 'interpolation'"); });
  if (!net.picture_size.empty() && net.picture_size != steps.size) {
    steps.size = net.picture_size;
    given.set("input_size", Config::list({channels, steps.size[0], steps.size[1]}));
    for (const char* key : {"test_input_size", "test_crop_pct", "pool_size"}) given.take(key);
    net.files[config_file_name] = io::to_json(config) + "\n";
  }
  return pixels_after(steps, net);
}

}  // namespace lamina::detail
