#include <lamina/io/detail/files.h>
#include <lamina/io/detail/json.h>
#include <lamina/io/detail/model_file.h>

#include <array>
#include <ctime>

#include "containers/zip_archive.h"
#include "keras/config.h"
#include "keras/legacy/legacy.h"
#include "keras/weights.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;
using Kind = Hdf5Reader::Kind;

/// Of what lamina adds under /lamina.
constexpr int64_t format_version = 1;
/// The release whose files these are modelled on.
constexpr const char* keras_version = "3.15.1";
constexpr uint64_t largest_json = uint64_t{256} << 20;

/// JSON from `part` of the file. A line of it is no line of the file.
Config parse_part(const std::string& text, std::string_view part, const fs::path& path) {
  try {
    return parse_json(text, path.string());
  } catch (const InputError& error) {
    refuse("{} is damaged: {}", to_text(Location{std::string(part), error.where().line}), error.cause());
  }
}

void set_config(ModelFile& model, const Config& json) {
  ModelConfig config = from_keras_config(json);
  model.architecture = std::move(config.architecture);
  model.compile = std::move(config.compile);
}

void read_additions(const Hdf5Reader& file, const fs::path& path, ModelFile& model) {
  const Tensor version_array = read_variable(file, "lamina/format_version");
  const auto version = version_array.item<int64_t>();
  require(version <= format_version,
          "a newer lamina wrote this file: its format is version {}, and this lamina reads up to {}. Please upgrade.",
          version, format_version);
  const auto json_at = [&](const std::string& dataset) {
    return parse_part(in_dataset(dataset, [&] { return file.read_text(dataset); }), "/" + dataset, path);
  };
  const Config contents = json_at("lamina/contents");
  model.extra_state = contents.at("state");
  for (const Config& group : contents.at("groups").items()) {
    model.weights[group.at("path").as_text()].name = group.at("name").as_text();
  }
  size_t index = 0;
  for (const Config& name : contents.at("arrays").items()) {
    model.extra_arrays[name.as_text()] = read_variable(file, format_text("lamina/arrays/{}", index++));
  }
  if (!contents.at("model").is_null()) set_config(model, contents.at("model"));
}

ModelFile read_legacy(const Hdf5Reader& file, const fs::path& path) {
  ModelFile model;
  model.legacy_layers = read_legacy_weights(file, file.kind_of("model_weights") == Kind::group ? "model_weights" : "");
  Config json = Config::list();
  const bool has_model = file.has_attribute("", "model_config");
  if (has_model) {
    json = parse_part(file.text_attribute("", "model_config"), "model_config", path);
  } else {
    for (const LegacyLayer& layer : *model.legacy_layers) json.push_back(layer.name);
  }
  LayerNames names(json);
  for (LegacyLayer& layer : *model.legacy_layers) layer.name = names.of(layer.name);
  if (!has_model) return model;

  const std::string version = file.text_attribute("", "keras_version");
  require(!version.starts_with("1.") && !version.starts_with("0."),
          "Keras {} wrote this file, and lamina reads those of Keras 2 and 3.", version);
  if (const std::string settings = file.text_attribute("", "training_config"); !settings.empty() && json.is_map())
    json.set("compile_config", parse_part(settings, "training_config", path));
  set_config(model, upgraded_model(json, !version.starts_with("3."), names).set_where({path.string()}));
  return model;
}

ModelFile read_hdf5(const Hdf5Reader& file, const fs::path& path) {
  if (has_legacy_layout(file)) return read_legacy(file, path);
  ModelFile model;
  if (file.kind_of("lamina") == Kind::group) read_additions(file, path, model);
  read_weights(file, model.weights);
  require(!model.weights.empty() || !model.architecture.is_null(), "this HDF5 file holds no Keras weights.");
  return model;
}

ModelFile read_archive(const ZipReader& archive, const fs::path& path) {
  for (const char* member : {"config.json", "model.weights.h5"}) {
    require(archive.has(member), "this zip archive is no Keras model: it has no {}.", member);
  }
  const auto json_in = [&](const char* member) { return parse_part(archive.read(member, largest_json), member, path); };
  const Config version = archive.has("metadata.json") ? json_in("metadata.json").take("keras_version") : Config();
  const bool is_keras2 = version.is_text() && version.as_text().starts_with("2.");
  const Config json = json_in("config.json");
  const std::string image = archive.read("model.weights.h5");
  ModelFile model = read_hdf5(Hdf5Reader(image), path);
  LayerNames names(is_keras2 ? json : Config());
  set_config(model, is_keras2 ? upgraded_model(json, true, names).set_where({path.string()}) : json);
  name_groups(
      json, "", [&](const std::string& name) { return names.of(name); }, model.weights);
  // Keras 2 orders an optimizer's state in another way.
  if (is_keras2) model.weights.erase("optimizer");
  return model;
}

/// `keras_json` is null unless the HDF5 file has to hold the architecture itself.
std::string hdf5_image(const ModelFile& model, Config keras_json) {
  Hdf5Writer file;
  add_weights(file, model.weights);
  if (keras_json.is_null() && model.extra_arrays.empty() && model.extra_state.is_null()) return file.finish();

  file.add_array("lamina/format_version", tensor(format_version, DType::int64));
  // Arrays are numbered, since not every name is a valid path in HDF5.
  Config names = Config::list();
  for (const auto& [name, array] : model.extra_arrays) {
    file.add_array(format_text("lamina/arrays/{}", names.items().size()), array);
    names.push_back(name);
  }
  Config groups = Config::list();
  for (const auto& [owner, group] : model.weights)
    groups.push_back(Config::map({{"path", owner}, {"name", group.name}}));
  Config contents = Config::map({{"groups", groups}, {"arrays", names}, {"state", model.extra_state}});
  contents.set("model", std::move(keras_json));
  file.add_text("lamina/contents", to_json(contents));
  return file.finish();
}

std::string metadata_json() {
  const std::time_t now = std::time(nullptr);
  std::tm utc = {};
  gmtime_r(&now, &utc);
  std::array<char, 32> date = {};
  std::strftime(date.data(), date.size(), "%Y-%m-%d@%H:%M:%S", &utc);
  return to_json(Config::map({{"keras_version", keras_version}, {"date_saved", date.data()}}));
}

}  // namespace

ModelFile read_model_file(const fs::path& path) {
  return located({path.string()}, [&] {
    const FileFormat format = format_of(path);
    if (format == FileFormat::zip) return read_archive(ZipReader(path), path);
    require(format == FileFormat::hdf5, "this is not a model file: it is neither a .keras archive nor an HDF5 file.");
    return read_hdf5(Hdf5Reader(path, Hdf5Reader::Reach::this_file), path);
  });
}

ModelFile read_model_bytes(std::span<const std::byte> bytes, const std::string& origin) {
  return located({origin}, [&] {
    const std::string_view image(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (image.starts_with("PK")) return read_archive(ZipReader(bytes), origin);
    require(image.starts_with("\x89HDF"), "this is not a model file: it is neither a .keras archive nor an HDF5 file.");
    return read_hdf5(Hdf5Reader(image), origin);
  });
}

bool is_model_file(const fs::path& path) {
  try {
    const FileFormat format = format_of(path);
    return format == FileFormat::zip || format == FileFormat::hdf5;
  } catch (const InputError&) {
    return false;  // whatever reads the file next says what is wrong with it
  }
}

void write_keras_file(const fs::path& path, const ModelFile& model) {
  located({path.string()}, [&] {
    const KerasConfig config = to_keras_config(model.architecture, model.compile);
    const std::string metadata = metadata_json(), json = to_json(config.json), image = hdf5_image(model, {});
    write_zip(path, {{"metadata.json", metadata}, {"config.json", json}, {"model.weights.h5", image}});
    if (!config.mask_keeping_layers.empty()) {
      warn(
          format_text("{}: Keras 3 may drop masks at {}, so that later layers see the padding. lamina keeps the masks.",
                      path.string(), config.mask_keeping_layers));
    }
    if (config.fixed_mode_layers.empty()) return;
    warn(
        format_text("{}: the calls of {} fix `training`. lamina honours that when it loads the file; Keras 3 will not.",
                    path.string(), config.fixed_mode_layers));
  });
}

void write_weights_file(const fs::path& path, const ModelFile& model) {
  located({path.string()}, [&] {
    Config json = model.architecture.is_null() ? Config() : to_keras_config(model.architecture, model.compile).json;
    write_file(path, hdf5_image(model, std::move(json)));
  });
}

}  // namespace lamina::io
