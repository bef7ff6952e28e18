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
    size_t count = inputs != nullptr ? inputs->items().size() : 1;
    if (const Config* call = arguments.find("call")) {
      for (const char* keyword : {"mask", "initial_state", "attention_mask"})
        count += call->find(keyword) != nullptr ? call->at(keyword).one_or_more().size() : 0;
    }
    arguments.set("specs", Config::list(std::vector(count, spec)));
    entries.push_back(entry);
  }
  Config result = model;
  result.find(model.class_name())->set("layers", entries);
  return result;
}

}  // namespace lamina::io_test
