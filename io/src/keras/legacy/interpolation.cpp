// TensorFlow 1 put output pixel i at i / factor of the input, where today it lies at (i + 0.5) / factor - 0.5. At a
// factor of 2 the old way is to repeat each pixel and average it with the next, which Keras 3 has layers for.

#include <lamina/graph/internal/base.h>

#include <bit>

#include "keras/legacy/legacy.h"

namespace lamina::io {
namespace {

/// Keras up to 2.3 called `resize_bilinear` on any TensorFlow. Keras 2.4 is TensorFlow 2's own.
bool is_standalone_keras(const std::string& version) {
  return !version.ends_with("-tf") && is_one_of(version.substr(0, 4), {"2.0.", "2.1.", "2.2.", "2.3."});
}

/// Only the initializers of TensorFlow 1 name a dtype.
bool has_tf1_initializer(const Config& json) {
  if (json.is_list()) return std::ranges::any_of(json.items(), has_tf1_initializer);
  return json.is_map() && std::ranges::any_of(json.keys(), [&](const std::string& key) {
           const Config& value = json.at(key);
           if (!key.ends_with("_initializer") || !is_envelope(value)) return has_tf1_initializer(value);
           return value.at("config").is_map() && value.at("config").find("dtype") != nullptr;
         });
}

Config doubling_layers(const Config& arguments, const std::string& name) {
  const std::vector<Config> size = arguments.at("size").one_or_more();
  require(!size.empty(), "UpSampling2D '{}' has no size.", name);
  int64_t rows = size.front().as_integer(), columns = size.back().as_integer();
  require(rows > 0 && columns > 0 && std::has_single_bit(uint64_t(rows)) && std::has_single_bit(uint64_t(columns)),
          "UpSampling2D '{}' interpolates as TensorFlow 1 did, which lamina can do only for a 'size' of powers of two; "
          "got {}.",
          name, arguments.at("size"));
  Config layers = Config::list();
  for (int round = 1; round == 1 || rows > 1 || columns > 1; ++round, rows /= 2, columns /= 2) {
    const Config factors = Config::list({rows > 1 ? 2 : 1, columns > 1 ? 2 : 1});
    Config repeat = Config::map({{"name", format_text("{}_repeat_{}", name, round)}, {"size", factors}});
    Config average = Config::map({{"name", format_text("{}_average_{}", name, round)},
                                  {"pool_size", factors},
                                  {"strides", 1},
                                  {"padding", "same"}});
    if (const Config* format = arguments.find("data_format")) {
      for (Config* each : {&repeat, &average}) each->set("data_format", *format);
    }
    layers.push_back(layer_json("UpSampling2D", std::move(repeat)));
    layers.push_back(layer_json("AveragePooling2D", std::move(average)));
  }
  return layers;
}

}  // namespace

void upgrade_interpolation(Config& layer, const KerasRelease& release, const Config& model) {
  const Config arguments = layer.at("config");
  if (optional_at(arguments, "interpolation") != "bilinear" || detail::FirstDefaults::apply()) return;
  const std::string& name = arguments.at("name").as_text();
  require(release.backend != "theano", "UpSampling2D '{}' interpolates as Theano did, which lamina cannot.", name);
  require(
      !release.version.ends_with("-tf") || !has_tf1_initializer(model),
      "UpSampling2D '{}' is bilinear, which the releases of TensorFlow 1 did in two ways, and the file does not say "
      "which. Set its 'keras_version' to 2.2.4 for that of tf.image.resize_bilinear, or to 2.4.0 for today's.",
      name);
  if (!is_standalone_keras(release.version)) return;
  layer =
      layer_json("Sequential", Config::map({{"name", name}, {"layers", doubling_layers(arguments, name)}}), "keras");
}

}  // namespace lamina::io
