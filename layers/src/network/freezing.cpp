// Transfer learning: freezing layers by pattern, and adapting a saved model.

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "core/inspect.h"
#include "core/names.h"
#include "core/quantizable.h"
#include "network/network_body.h"

namespace lamina {
namespace {

using detail::state_of;

struct Freezer {
  const std::string& pattern;
  bool trainable;
  std::set<std::string> known = {};

  /// Whether any layer inside `parent` matches.
  bool visit(const Layer& parent, const std::string& prefix) {
    bool has_match = false;
    for (const Layer& layer : parent.layers()) {
      const std::string path = prefix + layer.name();
      known.insert({path, layer.class_name()});
      if (pattern == layer.class_name() || pattern == path || fnmatch(pattern.c_str(), path.c_str(), 0) == 0) {
        layer.set_trainable(trainable);
        has_match = true;
      } else {
        has_match |= visit(layer, path + "/");
      }
    }
    // What holds a layer that trains is not frozen, though its other layers may be.
    if (has_match && trainable) state_of(parent).trainable.set(true);
    return has_match;
  }
};

void set_matching(const Layer& network, const std::string& pattern, bool trainable) {
  Freezer freezer{pattern, trainable};
  if (freezer.visit(network, "")) return;
  const auto nested = std::ranges::find_if(freezer.known, [&](const std::string& path) {
    const size_t slash = path.rfind('/');
    return slash != path.npos && fnmatch(pattern.c_str(), path.c_str() + slash + 1, 0) == 0;
  });
  refuse("no layer of the model '{}' has the path or class '{}'.{}", network.name(), pattern,
         nested != freezer.known.end()
             ? format_text(" Did you mean '{}/{}'?", nested->substr(0, nested->rfind('/')), pattern)
             : suggest(pattern, {freezer.known.begin(), freezer.known.end()}));
}

/// `lora` is a rank, or a map of the options.
LoraOptions lora_options(Config lora) {
  if (!lora.is_map()) lora = Config::map({{"rank", lora}});
  if (const Config* layers = lora.find("layers"); layers != nullptr && layers->is_text())
    lora.set("layers", Config::list({*layers}));
  return read_options<LoraOptions>(lora, "lora");
}

}  // namespace

void Network::set_trainable(const std::string& pattern, bool trainable) const {
  set_matching(*this, pattern, trainable);
}

void detail::apply_trainable(const Layer& network, const Config& setting) {
  if (!setting.is_map()) return network.set_trainable(setting.as_bool());
  for (const std::string& pattern : setting.keys()) {
    const Config& value = setting.at(pattern);
    located(value.where(), [&] { set_matching(network, pattern, value.as_bool()); });
  }
}

Network detail::adapted(const Network& saved, const Config& arguments) {
  Network network = saved;
  if (const Config* output = arguments.find("output")) {
    Tensors outputs;
    for (const Config& name : output->one_or_more()) {
      const Tensors results = located(output->where(), [&] { return saved.output_of(name.as_text()); });
      outputs.insert(outputs.end(), results.begin(), results.end());
    }
    network = located(output->where(), [&] { return Network(saved.inputs(), outputs, {.name = saved.name()}); });
    state_of(network).trainable.set(saved.trainable());
    heritage_of(network).pretrained = heritage_of(saved).pretrained;
  }
  if (const Config* name = arguments.find("name"))
    state_of(network).name = located(name->where(), [&] { return layer_name(name->as_text(), "Model"); });
  const Config *lora = arguments.find("lora"), *trainable = arguments.find("trainable");
  if (lora != nullptr && !lora->is_null()) {
    located(lora->where(), [&] { network.enable_lora(lora_options(*lora)); });
    // Patterns can thaw more, such as a head.
    if (trainable != nullptr && !trainable->is_map()) {
      if (trainable->as_bool())
        refuse_at(trainable->where(),
                  "'lora' freezes the model, so it cannot be trainable too. Leave one of them out.");
      trainable = nullptr;
    }
  }
  if (trainable != nullptr) apply_trainable(network, *trainable);
  if (const Config* mode = arguments.find("quantize"); mode != nullptr && !mode->is_null()) {
    if (trainable == nullptr && (lora == nullptr || lora->is_null())) network.set_trainable(false);
    located(mode->where(), [&] { quantize_frozen(network, mode->as_text()); });
  }
  return network;
}

}  // namespace lamina
