#include "jobs/picture_sizes.h"

#include <lamina/io/internal/hub.h>

#include "jobs/job_config.h"
#include "pretrained/picture_processor.h"
#include "pretrained/published_model.h"

namespace lamina::detail {
namespace {

bool lacks_picture_size(const Config& arguments) {
  return part_of(arguments, "size").is_null() && picture_encoding_of(part_of(arguments, "file")).has_value();
}

/// The shape of one row after the section's first `count` layers. Past a branch or another model, it is the input's.
Shape shape_after(const Config& section, size_t count) {
  const std::vector<Config>& entries = section.at("layers").items();
  std::vector<Config> chain;
  for (size_t i = 0; i < count && part_of(entries[i].arguments(), "inputs").is_null(); ++i) {
    if (entries[i].class_name() == "Model") break;
    chain.push_back(entries[i]);
  }
  chain.push_back(Config::map({{"Identity", Config::map()}}));
  const Config start = Config::map({{"input", section.at("input")}, {"layers", Config::list(std::move(chain))}});
  const Shape batch = Network::from_config(start).outputs().at(0).shape();
  return {batch.begin() + 1, batch.end()};
}

}  // namespace

std::optional<Encoding> picture_encoding_of(const Config& file, const Config& size) {
  if (!file.is_text() || !io::is_published_model(path_in(file))) return {};
  const std::vector<int> sides = size.is_null() ? std::vector<int>() : height_and_width(size, "size");
  return reading(file, [&](const std::string& path) { return published_picture_encoding(path, sides); });
}

Config with_picture_sizes(Config section, const Config& config) {
  if (const Config& size = part_of(part_of(part_of(config, "data"), "train"), "size"); !size.is_null()) {
    Config whole = section.is_map() ? section : Config::map({{"file", section}}).set_where(section.where());
    if (lacks_picture_size(whole)) {
      whole.set("size", size);
      return whole;
    }
  }
  if (part_of(section, "input").is_null() || !part_of(section, "layers").is_list()) return section;
  std::vector<Config> entries = section.at("layers").items();
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!lacks_picture_size(part_of(entries[i], "Model"))) continue;
    if (const Shape shape = shape_after(section, i); shape.rank() == 3 && shape.known())
      entries[i].find("Model")->set("size", write_value(Shape{shape[0], shape[1]}).set_where(entries[i].where()));
  }
  const Location where = section.at("layers").where();
  section.set("layers", Config::list(std::move(entries))).set_where(where);
  return section;
}

}  // namespace lamina::detail
