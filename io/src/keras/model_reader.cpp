// From each form in which Keras or lamina saves a model to a ModelFile.

#include <algorithm>

#include "configs/json.h"
#include "containers/seal.h"
#include "keras/config/config.h"
#include "keras/config/model_file.h"
#include "keras/file_kinds.h"
#include "keras/legacy/legacy.h"
#include "keras/own_contents.h"
#include "keras/weights/vocabularies.h"
#include "keras/weights/weights.h"
#include "text/text.h"

namespace lamina::io {
namespace {

constexpr uint64_t largest_json = uint64_t{256} << 20;
constexpr auto no_model_file = "this is not a model file: it is neither a .keras archive nor an HDF5 file.";

std::string text_at(const Config& json, const char* key) {
  return json.is_map() && optional_at(json, key).is_text() ? json.at(key).as_text() : "";
}

/// lamina keeps weights in 32 bits, which hold those of 16 exactly. So a layer in 16 bits gets the mixed policy.
void mix_half_policies(Config& config) {
  if (config.is_list() && !config.items().empty() && config.items()[0].is_map()) {
    std::vector<Config> items = config.items();
    for (Config& item : items) mix_half_policies(item);
    config = std::move(Config::list(std::move(items)).set_where(config.where()));
  }
  if (!config.is_map()) return;
  for (const std::string& key : config.keys()) mix_half_policies(*config.find(key));
  const std::string dtype = text_at(config, "dtype");
  if (config.find("trainable") != nullptr && is_one_of(dtype, {"float16", "bfloat16"}))
    config.set("dtype", "mixed_" + dtype).set_where(config.where());
}

class ModelReader {
 public:
  /// What lamina writes is not compressed, so it has fewer values than `stored_bytes`.
  ModelReader(std::string origin, uint64_t stored_bytes, LayerClasses classes, const ModelReading& reading)
      : origin_(std::move(origin)),
        most_own_values_(most_json_values + stored_bytes),
        classes_(classes),
        reading_(reading) {}

  ModelFile of_hdf5(const ByteRange& bytes) {
    const Config json = read_hdf5(bytes);
    if (!json.is_null()) set_config(json);
    // This comes after the reading, whose errors can name the array.
    require(!has_broken_seal(bytes), "the file is damaged: it does not match the checksum at its end.");
    return finish();
  }

  ModelFile of_shards(const SavedParts& parts, const std::string& list) {
    read_shards(parts, list);
    return finish();
  }

  ModelFile of_parts(const SavedParts& parts) {
    for (const char* member : {"config.json", "model.weights.h5"})
      require(parts.has(member), "this {} is no Keras model: it has no {}.", parts.kind, member);
    const Config metadata = parts.has("metadata.json") ? json_in(parts, "metadata.json") : Config();
    const bool uses_copy = has_current_copy(parts, metadata);
    Config json = uses_copy ? Config() : json_in(parts, "config.json");
    Config copy = read_hdf5(parts.range("model.weights.h5"));
    if (uses_copy) {
      json = std::move(copy);
    } else {
      add_vocabularies(json, parts, model_.weights);
    }

    const std::string version = text_at(metadata, "keras_version");
    model_.is_from_keras2 = version.starts_with("2.");
    LayerNames names(model_.is_from_keras2 ? json : Config());
    model_.is_from_keras2 ? set_old_config(json, {.version = version}, names) : set_config(json);
    name_groups(
        json, "", [&](const std::string& name) { return names.of(name); }, model_.weights);
    if (model_.is_from_keras2) model_.keras2_optimizer = take_keras2_optimizer(model_.weights);
    return finish();
  }

  ModelFile of_architecture(const std::string& text) {
    const Config json = parse_json(decoded_text(text), origin_);
    const KerasRelease release = {text_at(json, "keras_version"), text_at(json, "backend")};
    model_.has_weights = false;
    // Keras 3 names no version there.
    model_.is_from_keras2 = !release.version.empty() && release.is_keras2();
    model_.is_from_theano = release.backend == "theano";
    LayerNames names(json);
    model_.is_from_keras2 ? set_old_config(json, release, names) : set_config(json);
    return finish();
  }

 private:
  Config json_in(const SavedParts& parts, const std::string& member) const {
    return parse_part(parts.read(member, largest_json), member, origin_, most_json_values);
  }

  /// Not after someone has edited config.json.
  static bool has_current_copy(const SavedParts& parts, const Config& metadata) {
    const Config* sum = metadata.is_map() ? metadata.find(copied_config_mark) : nullptr;
    if (sum == nullptr) return false;
    const ByteRange config = parts.range("config.json");
    return *sum == Config(checksum_of(config, config.size));
  }

  void set_config(const Config& json) {
    ModelConfig config = from_keras_config(json, classes_);
    model_.architecture = std::move(config.architecture);
    model_.compile = std::move(config.compile);
    mix_half_policies(model_.architecture);
  }

  void set_old_config(const Config& json, const KerasRelease& release, LayerNames& names) {
    require(!release.version.starts_with("1.") && !release.version.starts_with("0."),
            "Keras {} wrote this file, and lamina reads those of Keras 2 and 3.", release.version);
    set_config(upgraded_model(json, release, names, classes_).set_where({origin_}));
  }

  DeferredArrays* deferred() const { return reading_.defers_training_state ? deferred_.get() : nullptr; }

  /// Returns Keras's JSON of the model, if lamina has put it there.
  Config read_hdf5(const ByteRange& bytes) {
    const VariableReader file(bytes, deferred());
    if (has_own_contents(file)) return read_own_contents(file, origin_, most_own_values_, model_);
    if (has_legacy_layout(file)) {
      read_legacy(file);
      return {};
    }
    WeightsReader weights;
    weights.add(file);
    model_.weights = weights.finish();
    require(!model_.weights.empty(), "this HDF5 file holds no Keras weights.");
    return {};
  }

  void read_shards(const SavedParts& parts, const std::string& list) {
    const Config json = json_in(parts, list);
    const Config& places = json.at("weight_map");
    std::set<std::string> shards;
    for (const std::string& group : places.keys()) {
      for (const Config& shard : places.at(group).one_or_more()) shards.insert(shard.as_text());
    }
    WeightsReader weights;
    for (const std::string& shard : shards) {
      if (shard.ends_with(".safetensors"))
        refuse("this is a list of safetensors files. lamina reads the files of Keras.");
      require(shard.find('/') == std::string::npos && parts.has(shard), "the shard '{}' is not beside {}.", shard,
              list);
      try {
        weights.add(VariableReader(parts.range(shard), deferred()));
      } catch (Error& error) {
        error.add_context(shard + ": ");
        throw;
      }
    }
    model_.weights = weights.finish();
    require(!model_.weights.empty(), "{} lists no Keras weights.", list);
  }

  void read_legacy(const VariableReader& file) {
    const KerasRelease release = {file.text_attribute("", "keras_version"), file.text_attribute("", "backend")};
    read_legacy_variables(file, release, model_);
    Config json = Config::list();
    const bool has_model = file.has_attribute("", "model_config");
    const auto json_at = [&](const char* attribute) {
      return parse_part(file.text_attribute("", attribute), attribute, origin_, most_json_values);
    };
    if (has_model) {
      json = json_at("model_config");
    } else {
      for (const LegacyLayer& layer : *model_.legacy_layers) json.push_back(layer.name);
    }
    LayerNames names(json);
    for (LegacyLayer& layer : *model_.legacy_layers) layer.name = names.of(layer.name);
    if (!has_model) return;
    if (!file.text_attribute("", "training_config").empty() && json.is_map())
      json.set("compile_config", json_at("training_config"));
    set_old_config(json, release, names);
  }

  ModelFile finish() {
    if (!deferred_->empty()) {
      model_.read_deferred = [arrays = deferred_, origin = origin_](Tensors values) {
        return located({origin}, [&] { return arrays->read(std::move(values)); });
      };
    }
    return std::move(model_);
  }

  std::string origin_;
  size_t most_own_values_;
  LayerClasses classes_;
  ModelReading reading_;
  std::shared_ptr<DeferredArrays> deferred_ = std::make_shared<DeferredArrays>();
  ModelFile model_;
};

}  // namespace

ModelFile read_model_file(const std::filesystem::path& path, LayerClasses classes, const ModelReading& reading) {
  refuse_foreign_model(path);
  return located({path.string()}, [&] {
    const ModelFormat format = model_format_of(path);
    std::error_code error;
    const uint64_t bytes = file_size(format == ModelFormat::folder ? path / "model.weights.h5" : path, error);
    ModelReader reader(path, error ? 0 : bytes, classes, reading);
    switch (format) {
      case ModelFormat::archive: return reader.of_parts(parts_in_archive(ZipReader(path)));
      case ModelFormat::folder: return reader.of_parts(parts_in_folder(path));
      case ModelFormat::hdf5: return reader.of_hdf5(range_of_file(path));
      case ModelFormat::architecture: return reader.of_architecture(read_text(path, largest_json));
      case ModelFormat::shard_list: return reader.of_shards(parts_in_folder(path.parent_path()), path.filename());
      default: refuse(no_model_file);
    }
  });
}

ModelFile read_model_bytes(std::span<const std::byte> bytes, const std::string& origin, LayerClasses classes,
                           const ModelReading& reading) {
  return located({origin}, [&] {
    const std::string_view image(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    ModelReader reader(origin, bytes.size(), classes, reading);
    if (image.starts_with("PK")) return reader.of_parts(parts_in_archive(ZipReader(bytes)));
    require(image.starts_with("\x89HDF"), no_model_file);
    return reader.of_hdf5(range_over(image));
  });
}

}  // namespace lamina::io
