// Writing model files. model_reader.cpp reads them.

#include "keras/config/model_file.h"

#include <array>
#include <ctime>
#include <memory>

#include "configs/json.h"
#include "containers/checksum.h"
#include "containers/output.h"
#include "containers/zip_writer.h"
#include "keras/config/config.h"
#include "keras/own_contents.h"

namespace lamina::io {
namespace {

namespace fs = std::filesystem;

/// The release whose files these are modelled on.
constexpr const char* keras_version = "3.15.1";

Config metadata_now() {
  const std::time_t now = std::time(nullptr);
  std::tm utc = {};
  gmtime_r(&now, &utc);
  std::array<char, 32> date = {};
  std::strftime(date.data(), date.size(), "%Y-%m-%d@%H:%M:%S", &utc);
  return Config::map({{"keras_version", keras_version}, {"date_saved", date.data()}});
}

void write_archive(const fs::path& path, const ModelFile& model, const Config& keras_json) {
  const std::string json = to_json(keras_json);
  Config metadata = metadata_now();
  // Keras needs all of config.json, whose values take at least two bytes each. Where that may be more than lamina
  // parses, the weights file holds a copy with arrays for its lists.
  const bool has_copy = json.size() > 2 * most_json_values;
  if (has_copy) metadata.set(copied_config_mark, checksum(json));
  static const Config none;
  const FileImage image = hdf5_image(model, has_copy ? keras_json : none);
  const std::string about = to_json(metadata);
  write_zip(path, {{"metadata.json", {about}}, {"config.json", {json}}, {"model.weights.h5", image.pieces()}});
}

}  // namespace

void write_keras_file(const fs::path& path, const ModelFile& model, LayerClasses classes) {
  located({path.string()}, [&] {
    const KerasConfig config = to_keras_config(model.architecture, model.compile, classes);
    write_archive(path, model, config.json);
    if (config.fixed_mode_layers.empty()) return;
    warn(
        format_text("{}: the calls of {} fix `training`. lamina honours that when it loads the file; Keras 3 will not.",
                    path.string(), config.fixed_mode_layers));
  });
}

std::function<void()> stage_weights_file(const fs::path& path, const ModelFile& model, LayerClasses classes) {
  return located({path.string()}, [&] {
    const Config json =
        model.architecture.is_null() ? Config() : to_keras_config(model.architecture, model.compile, classes).json;
    const FileImage image = hdf5_image(model, json);
    const auto file = std::make_shared<AtomicFile>(path);
    file->write(image);
    return std::function<void()>([file] { file->commit(); });
  });
}

void write_weights_file(const fs::path& path, const ModelFile& model, LayerClasses classes) {
  stage_weights_file(path, model, classes)();
}

}  // namespace lamina::io
