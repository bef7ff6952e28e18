#include "hub/published_weights.h"

#include <lamina/graph/error.h>

#include "hub/safetensors.h"
#include "text/text.h"

namespace lamina::io {
namespace {

using SharedSafetensors = std::shared_ptr<const SafetensorsFile>;

/// Null if the model has no such file.
SharedSafetensors open_safetensors(const PublishedFiles& files, const std::string& name) {
  const std::optional<std::filesystem::path> path = files.find(name);
  if (!path) return nullptr;
  const Location place = files.place_of(name);
  return std::make_shared<const SafetensorsFile>(located(place, [&] { return range_of_file(*path); }), place.file);
}

std::map<std::string, SharedSafetensors> open_shards(const PublishedFiles& files, const Config& index) {
  const Config& weight_map = index.at("weight_map");
  std::map<std::string, SharedSafetensors> shards, shard_of_tensor;
  for (const std::string& tensor : weight_map.keys()) {
    const std::string& name = weight_map.at(tensor).as_text();
    SharedSafetensors& shard = shards[name];
    located(index.where(), [&] {
      require(name.ends_with(".safetensors"), "the shard {} is not a .safetensors file.", excerpt(name));
      if (!shard) shard = open_safetensors(files, name);
      require(shard != nullptr, "it lists the shard {}, which the model lacks.", excerpt(name));
      require(shard->entries().contains(tensor), "it says that {} holds the tensor {}, but that is not there.",
              excerpt(name), excerpt(tensor));
    });
    shard_of_tensor[tensor] = shard;
  }
  return shard_of_tensor;
}

[[noreturn]] void refuse_without_safetensors(const PublishedFiles& files) {
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json", "model.pt", "model.pth",
                           "pytorch_model.pt", "tf_model.h5", "model.h5", "flax_model.msgpack"}) {
    if (!files.is_known(name) || !files.has(name)) continue;
    refuse_at({files.source()},
              "its weights are in {}, but lamina reads only safetensors, which cannot run code. Load the model in "
              "Transformers, and write it to a folder with save_pretrained.",
              name);
  }
  refuse_at({files.source()},
            "it has neither model.safetensors nor model.safetensors.index.json. lamina reads only safetensors, and no "
            ".bin, .pt or .h5 weights.");
}

}  // namespace

PublishedWeights::PublishedWeights(const PublishedFiles& files, const std::string& folder) : source_(files.source()) {
  const std::string whole_name = folder + "model.safetensors", index_name = whole_name + ".index.json";
  // Shards in the cache are the model's weights, whether or not the hub also has them in one file.
  const bool has_cached_shards = !files.is_known(whole_name) && files.is_known(index_name) && files.has(index_name);
  if (const SharedSafetensors whole = has_cached_shards ? nullptr : open_safetensors(files, whole_name)) {
    for (const auto& [name, entry] : whole->entries()) files_[name] = whole;
  } else if (!folder.empty()) {
    refuse_at({source_}, "it lacks {}model.safetensors. lamina reads only safetensors, and no .bin weights.", folder);
  } else if (const std::optional<Config> index = files.read_json(index_name)) {
    files_ = open_shards(files, *index);
  } else {
    refuse_without_safetensors(files);
  }
}

std::vector<std::string> PublishedWeights::names() const {
  std::vector<std::string> names;
  names.reserve(files_.size());
  for (const auto& [name, file] : files_) names.push_back(name);
  return names;
}

const SafetensorsFile& PublishedWeights::file_with(const std::string& name) const {
  if (!has(name)) refuse_at({source_}, "its weights lack the tensor '{}'.", name);
  return *files_.at(name);
}

const Shape& PublishedWeights::shape(const std::string& name) const { return file_with(name).entries().at(name).shape; }

Tensor PublishedWeights::read(const std::string& name) const { return file_with(name).read(name); }

}  // namespace lamina::io
