#include "keras/own_contents.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>

#include "configs/json.h"
#include "containers/checksum.h"
#include "containers/seal.h"
#include "keras/long_lists.h"
#include "keras/weights/weights.h"

namespace lamina::io {
namespace {

constexpr int64_t format_version = 2;

Config checked_contents(const VariableReader& file, const std::string& origin, size_t most_values) {
  const auto number_at = [&](const std::string& dataset) {
    const Tensor number = file.read_variable(dataset);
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
  Config contents = parse_part(text, "/lamina/contents", origin, most_values);
  if (version > 1) restore_long_lists(contents, file, most_values);
  return contents;
}

/// An array that stays in the file is covered by the checksum of the whole.
Tensor checked_array(const VariableReader& file, const std::string& dataset, bool is_training_state,
                     const Config& expected, const std::string& name) {
  Tensor array = is_training_state ? file.read_training_state(dataset) : file.read_variable(dataset);
  require(detail::is_placeholder(array) || checksum(array) == expected.as_integer(),
          "/{} ('{}') is damaged: its values do not match their checksum.", dataset, name);
  return array;
}

/// A string of bytes, such as a tokenizer's file, is not widened until it is read.
void add_extra_array(Hdf5Writer& file, const std::string& path, const Tensor& array) {
  if (array.dtype() != DType::uint8 || array.rank() != 1) return file.add_variable(path, array);
  file.add_bytes(path, std::string(detail::elements_of<char>(array), array.spec().bytes()));
}

bool has_additions(const ModelFile& model) {
  return !model.extra_arrays.empty() || !model.extra_state.is_null() || !model.attachments.is_null();
}

}  // namespace

Config parse_part(const std::string& text, std::string_view part, const std::string& origin, size_t most_values) {
  try {
    return parse_json(text, origin, most_values);
  } catch (const InputError& error) {
    refuse("{} is damaged: {}", to_text(Location{std::string(part), error.where().line}), error.cause());
  }
}

bool has_own_contents(const VariableReader& file) {
  // The list, since `kind_of` takes a damaged group for none.
  const std::vector<std::string> paths = file.paths();
  if (std::ranges::count(paths, "lamina/format_version") > 0) return true;
  require(std::ranges::count(paths, "lamina/contents") == 0, "the file is damaged: it has no /lamina/format_version.");
  return false;
}

Config read_own_contents(const VariableReader& file, const std::string& origin, size_t most_values, ModelFile& model) {
  Config contents = checked_contents(file, origin, most_values);
  for (const Config& entry : contents.at("groups").items()) {
    const std::string& owner = entry.at("path").as_text();
    VariableGroup& group = model.weights[owner] = {entry.at("name").as_text()};
    for (const Config& expected : entry.at("crc32").items()) {
      const std::string dataset = variable_path(owner, group.values.size());
      group.values.push_back(checked_array(file, dataset, is_optimizer_path(owner), expected, group.name));
    }
  }
  size_t index = 0;
  for (const Config& entry : contents.at("arrays").items()) {
    const std::string &name = entry.at("name").as_text(), dataset = format_text("lamina/arrays/{}", index++);
    const bool is_training_state = name.starts_with("run/") && !name.starts_with("run/final_weights/");
    model.extra_arrays[name] = checked_array(file, dataset, is_training_state, entry.at("crc32"), name);
  }
  model.extra_state = contents.take("state");
  model.attachments = contents.take("attachments");
  return contents.take("model");
}

FileImage hdf5_image(const ModelFile& model, const Config& keras_json) {
  if (keras_json.is_null() && !has_additions(model)) {
    Hdf5Writer file;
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
  LongListWriter lists;
  Config contents = Config::map({{"groups", groups}, {"arrays", arrays}});
  contents.set("state", lists.shortened(model.extra_state));
  contents.set("attachments", lists.shortened(model.attachments));
  contents.set("model", lists.shortened(keras_json));
  const std::string text = to_json(contents);

  Hdf5Writer file;
  add_weights(file, model.weights);
  file.add_array("lamina/format_version", tensor(format_version, DType::int64));
  // Arrays are numbered, since not every name is a valid path in HDF5.
  size_t index = 0;
  for (const auto& entry : model.extra_arrays)
    add_extra_array(file, format_text("lamina/arrays/{}", index++), entry.second);
  lists.add_to(file);
  file.add_text("lamina/contents", text);
  file.add_array("lamina/contents_crc32", tensor(checksum(text), DType::int64));
  return sealed(file.finish());
}

}  // namespace lamina::io
