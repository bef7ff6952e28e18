#include "jobs/model_section.h"

#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/layers/internal/core.h>

#include "core/encoding/tokenizers.h"
#include "core/model/column_readers.h"
#include "core/model/pixel_scale.h"
#include "core/model/provenance.h"
#include "jobs/job_config.h"
#include "jobs/job_data.h"
#include "jobs/picture_sizes.h"
#include "pretrained/picture_processor.h"
#include "pretrained/published_model.h"
#include "pretrained/text_decoder.h"
#include "run/saving/old_hard_sigmoid.h"
#include "run/saving/saving.h"

namespace lamina::detail {
namespace {

/// `read` opens a model file. A pretrained model of pictures is built for `size`, which may be null.
Model opened(const Config& file, const Config& size, bool with_compile, Model (*read)(const std::string&, bool)) {
  if (size.is_null()) return reading(file, [&](const std::string& path) { return read(path, with_compile); });
  if (!picture_encoding_of(file)) {
    refuse_at(size.where(),
              "'size' is only for a pretrained model of pictures, from hf:// or a folder. A model file has "
              "the size that it was saved with.");
  }
  const std::vector<int> sides = height_and_width(size, "size");
  return reading(file, [&](const std::string& path) { return published_model(path, with_compile, sides); });
}

/// Applies the `max_length` beside a model's `file`, and prepares for its `quantize`.
Model prepared(const Model& model, const Config& arguments) {
  if (arguments.find("quantize") != nullptr) limit_rounding_of_columns(model);
  const Config* given = arguments.find("max_length");
  if (given == nullptr || given->is_null()) return model;
  int length = 0;
  read_value(*given, length);
  located(given->where(), [&] {
    require(length > 0, "'max_length' must be positive, got {}.", length);
    set_max_length(model, length);
  });
  return model;
}

/// The model with the layers that its `output` may name.
Model ready_to_cut(const Model& model, const Config& arguments) {
  return arguments.find("output") != nullptr ? with_token_outputs(model) : model;
}

Network network_of(const Config& section) {
  return network_from_config(section, [](const Config& arguments) {
    const Model saved = opened(arguments.at("file"), Config(arguments).take("size"), false, read_model);
    return ready_to_cut(prepared(saved, arguments), arguments);
  });
}

/// The model of a `model` section, before its `weights`.
Model without_weights(const Config& section, bool with_compile) {
  if (!section.is_map()) return opened(section, {}, with_compile, read_model_or_architecture);
  if (section.find("file") == nullptr) return with_new_hard_sigmoid(section, network_of);
  section.allow_only({"file", "output", "max_length", "size", "trainable", "lora", "quantize", "weights"},
                     "a model from a file");
  // The file's losses and metrics belong to its own outputs.
  const bool is_cut = section.find("output") != nullptr;
  const Model saved = prepared(
      opened(section.at("file"), Config(section).take("size"), with_compile && !is_cut, read_model_or_architecture),
      section);
  const Network network = adapted(ready_to_cut(saved, section), section);
  Model model = is_cut ? Model(network) : saved;
  if (is_cut) copy_input_encoding(saved, model);
  return model;
}

/// `weights` is a path, or a map with `file` and the options.
void load_weights(const Model& model, const Config& weights) {
  Config settings = weights.is_map() ? weights : Config();
  const Config file = weights.is_map() ? required_section(weights, "file", "weights") : weights;
  settings.take("file");
  const auto options = read_options<LoadWeightsOptions>(settings, "weights");
  reading(file, [&](const std::string& path) { model.load_weights(path, options); });
}

}  // namespace

Model model_of(const Config& config, const std::function<void(const Model&)>& check) {
  Config section = with_picture_sizes(required_section(config, "model", "a config"), config);
  if (const Config* seed = config.find("seed"); seed != nullptr && !seed->is_null())
    set_random_seed(seed->as_integer());
  const Config* compile = config.find("compile");
  const Config weights = section.is_map() ? section.take("weights") : Config();
  Model model = [&] {
    // Which weights train is known only when the whole section has been applied.
    const NarrowScope until_known;
    return without_weights(section, compile == nullptr);
  }();
  for (const Variable& weight : model.weights()) {
    if (weight.trainable()) widen(weight);
  }
  located(section.where(), [&] { require_unscaled_pixels(model); });
  if (check) located(section.where(), [&] { check(model); });
  if (!weights.is_null()) load_weights(model, weights);
  if (compile != nullptr) located(compile->where(), [&] { model.compile(CompileOptions::from_config(*compile)); });
  return model;
}

}  // namespace lamina::detail
