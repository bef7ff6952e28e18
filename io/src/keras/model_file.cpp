#include <lamina/io/detail/checksum.h>
#include <lamina/io/detail/files.h>
#include <lamina/io/detail/json.h>
#include <lamina/io/detail/model_file.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "containers/seal.h"
#include "containers/zip_archive.h"
#include "keras/config.h"
#include "keras/legacy/legacy.h"
#include "keras/vocabularies.h"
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

Config checked_contents(const Hdf5Reader& file, const fs::path& path) {
  const auto number_at = [&](const std::string& dataset) {
    const Tensor number = read_variable(file, dataset);
    return in_dataset(dataset, [&] { return number.item<int64_t>(); });
  };
  const int64_t version = number_at("lamina/format_version");
  require(version <= format_version,
          "a newer lamina wrote this file: its format is version {}, and this lamina reads up to {}. Please upgrade.",
          version, format_version);
  require(version > 0, "/lamina/format_version is damaged: there is no version {}.", version);
  const std::string text = in_dataset("lamina/contents", [&] { return file.read_text("lamina/contents"); });
  require(checksum(text) == number_at("lamina/contents_crc32"),
          "/lamina/contents is damaged: it does not match /lamina/contents_crc32.");
  return parse_part(text, "/lamina/contents", path);
}

void require_checksum(const Tensor& array, const Config& expected, const std::string& dataset,
                      const std::string& name) {
  require(checksum(array) == expected.as_integer(), "/{} ('{}') is damaged: its values do not match their checksum.",
          dataset, name);
}

/// A file with the group /lamina, which lists all that it holds.
ModelFile read_own(const Hdf5Reader& file, const fs::path& path) {
  const Config contents = checked_contents(file, path);
  ModelFile model = {.extra_state = contents.at("state"), .attachments = contents.at("attachments")};
  for (const Config& entry : contents.at("groups").items()) {
    const std::string& owner = entry.at("path").as_text();
    VariableGroup& group = model.weights[owner] = {entry.at("name").as_text()};
    for (const Config& expected : entry.at("crc32").items()) {
      const std::string dataset = variable_path(owner, group.values.size());
      require_checksum(group.values.emplace_back(read_variable(file, dataset)), expected, dataset, group.name);
    }
  }
  size_t index = 0;
  for (const Config& entry : contents.at("arrays").items()) {
    const std::string &name = entry.at("name").as_text(), dataset = format_text("lamina/arrays/{}", index++);
    require_checksum(model.extra_arrays[name] = read_variable(file, dataset), entry.at("crc32"), dataset, name);
  }
  if (!contents.at("model").is_null()) set_config(model, contents.at("model"));
  return model;
}

/// Comes after the reading, whose errors can name the array.
void require_seal(bool is_broken) {
  require(!is_broken, "the file is damaged: it does not match the checksum at its end.");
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
  // The list, since `kind_of` takes a damaged group for none.
  if (std::ranges::count(file.paths(), "lamina/format_version") > 0) return read_own(file, path);
  require(std::ranges::count(file.paths(), "lamina/contents") == 0,
          "the file is damaged: it has no /lamina/format_version.");
  if (has_legacy_layout(file)) return read_legacy(file, path);
  ModelFile model = {.weights = read_weights(file)};
  require(!model.weights.empty(), "this HDF5 file holds no Keras weights.");
  return model;
}

ModelFile read_archive(const ZipReader& archive, const fs::path& path) {
  for (const char* member : {"config.json", "model.weights.h5"}) {
    require(archive.has(member), "this zip archive is no Keras model: it has no {}.", member);
  }
  const auto json_in = [&](const char* member) { return parse_part(archive.read(member, largest_json), member, path); };
  const Config version = archive.has("metadata.json") ? json_in("metadata.json").take("keras_version") : Config();
  const bool is_keras2 = version.is_text() && version.as_text().starts_with("2.");
  Config json = json_in("config.json");
  const std::string image = archive.read("model.weights.h5");
  ModelFile model = read_hdf5(Hdf5Reader(image), path);
  add_vocabularies(json, archive, model.weights);
  LayerNames names(is_keras2 ? json : Config());
  set_config(model, is_keras2 ? upgraded_model(json, true, names).set_where({path.string()}) : json);
  name_groups(
      json, "", [&](const std::string& name) { return names.of(name); }, model.weights);
  // Keras 2 orders an optimizer's state in another way.
  if (is_keras2) model.weights.erase("optimizer");
  return model;
}

/// Generous, since memory that is never touched costs nothing.
size_t expected_bytes(const ModelFile& model) {
  constexpr size_t for_each_object = 2048;
  size_t bytes = 16 * for_each_object;
  for (const auto& entry : model.weights) {
    bytes += for_each_object;
    for (const Tensor& array : entry.second.values) bytes += array.spec().bytes() + for_each_object;
  }
  for (const auto& entry : model.extra_arrays) bytes += entry.second.spec().bytes() + for_each_object;
  return bytes;
}

bool has_additions(const ModelFile& model) {
  return !model.extra_arrays.empty() || !model.extra_state.is_null() || !model.attachments.is_null();
}

/// `keras_json` is null unless the HDF5 file has to hold the architecture itself.
std::string hdf5_image(const ModelFile& model, Config keras_json) {
  if (keras_json.is_null() && !has_additions(model)) {
    Hdf5Writer file(expected_bytes(model));
    add_weights(file, model.weights);
    return sealed(file.finish());
  }
  Config groups = Config::list(), arrays = Config::list();
  for (const auto& [owner, group] : model.weights) {
    Config sums = Config::list();
    for (const Tensor& array : group.values) sums.push_back(checksum(array));
    groups.push_back(Config::map({{"path", owner}, {"name", group.name}, {"crc32", sums}}));
  }
  for (const auto& [name, array] : model.extra_arrays)
    arrays.push_back(Config::map({{"name", name}, {"crc32", checksum(array)}}));
  Config contents = Config::map(
      {{"groups", groups}, {"arrays", arrays}, {"state", model.extra_state}, {"attachments", model.attachments}});
  contents.set("model", std::move(keras_json));
  const std::string text = to_json(contents);

  Hdf5Writer file(expected_bytes(model) + text.size());
  add_weights(file, model.weights);
  file.add_array("lamina/format_version", tensor(format_version, DType::int64));
  // Arrays are numbered, since not every name is a valid path in HDF5.
  size_t index = 0;
  for (const auto& entry : model.extra_arrays) file.add_array(format_text("lamina/arrays/{}", index++), entry.second);
  file.add_text("lamina/contents", text);
  file.add_array("lamina/contents_crc32", tensor(checksum(text), DType::int64));
  return sealed(file.finish());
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
    ModelFile model = read_hdf5(Hdf5Reader(path, Hdf5Reader::Reach::this_file), path);
    require_seal(file_has_broken_seal(path));
    return model;
  });
}

ModelFile read_model_bytes(std::span<const std::byte> bytes, const std::string& origin) {
  return located({origin}, [&] {
    const std::string_view image(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (image.starts_with("PK")) return read_archive(ZipReader(bytes), origin);
    require(image.starts_with("\x89HDF"), "this is not a model file: it is neither a .keras archive nor an HDF5 file.");
    ModelFile model = read_hdf5(Hdf5Reader(image), origin);
    require_seal(has_broken_seal(image));
    return model;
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
