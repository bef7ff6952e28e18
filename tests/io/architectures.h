#pragma once

#include <lamina/graph/config.h>

#include <string>

namespace lamina::io_test {

/// `model` with the `specs` that writing needs. Every input gets the shape (None, 3), which reading does not look at.
inline Config with_specs(const Config& model) {
  const Config spec = Config::map({{"shape", Config::list({nullptr, 3})}, {"dtype", "float32"}});
  Config entries = Config::list();
  for (Config entry : model.at(model.class_name()).at("layers").items()) {
    const std::string class_name = entry.class_name();
    if (class_name == "Sequential" || class_name == "Functional") entry = with_specs(entry);
    Config& arguments = *entry.find(class_name);
    const Config* inputs = arguments.find("inputs");
    std::vector<Config> specs(inputs != nullptr ? inputs->items().size() : 1, spec);
    for (const char* keyword : {"mask", "initial_state", "attention_mask"}) {
      const Config* tensors = arguments.find("call") != nullptr ? arguments.at("call").find(keyword) : nullptr;
      for (size_t i = 0; tensors != nullptr && i < tensors->one_or_more().size(); ++i)
        specs.emplace_back(spec).set("keyword", keyword);
    }
    arguments.set("specs", Config::list(std::move(specs)));
    entries.push_back(entry);
  }
  Config result = model;
  result.find(model.class_name())->set("layers", entries);
  return result;
}

}  // namespace lamina::io_test
