// Keras 2's `model.add_loss(x)` leaves an AddLoss layer that no output depends on. Keras 3 has no such layer, and keeps
// only what leads to an output. So the loss is made of layers that it has, and joins the first output in an Identity.

#include "keras/config/calls.h"
#include "keras/legacy/legacy.h"

namespace lamina::io {
namespace {

constexpr auto op_module = "keras.src.ops";

Config first_result(const std::string& layer) { return Config::list({layer, 0, 0}); }

/// Adds one call of `layer` to `layers`, and returns its result.
Config add_call(Config& layers, Config layer, const std::string& name, std::vector<Config> inputs) {
  layer.find("config")->set("name", name);
  layer.set("name", name);
  layer.set("inbound_nodes", Config::list({node_of(std::move(inputs), Config::map())}));
  layers.push_back(std::move(layer));
  return tensor_json(first_result(name));
}

/// Adds the mean of an AddLoss layer's input to the loss, and returns the results that an output must depend on.
/// Keras 3 can add only penalties, which are never negative. So an L1 penalty gets a value of the mean's size and
/// gradient. What that lacks of a negative mean is added by an Identity, which only lamina heeds.
std::vector<Config> add_loss_calls(Config& layers, const Config& add_loss, LayerNames& names) {
  const std::string& name = name_of(add_loss);
  const std::vector<Config>& nodes = add_loss.at("inbound_nodes").items();
  require(nodes.size() == 1, "AddLoss '{}' must have one call.", name);
  const auto op = [&](const char* class_name, const char* role, std::vector<Config> inputs) {
    return add_call(layers, layer_json(class_name, Config::map(), op_module), names.of(name + "/" + role),
                    std::move(inputs));
  };
  const Config mean = op("Mean", "mean", {nodes[0].at("args").items().at(0)});
  const Config below_zero = op("StopGradient", "constant", {op("Minimum", "below_zero", {mean, 0.0})});
  const Config size = op("Subtract", "size", {mean, op("Multiply", "shift", {below_zero, 2.0})});
  const Config rest = op("Subtract", "rest", {mean, op("Abs", "penalty", {size})});
  Config identity = layer_json("Identity", Config::map());
  identity.set(adds_to_loss_mark, true);
  return {add_call(layers, layer_json("ActivityRegularization", Config::map({{"l1", 1.0}})), name, {size}),
          add_call(layers, std::move(identity), names.of(name + "/sign"), {rest})};
}

void add_named_layers(const Config& json, std::set<std::string>& names) {
  if (json.is_text()) names.insert(json.as_text());
  with_each(json, [&](const Config& part) {
    add_named_layers(part, names);
    return Config();
  });
}

/// Without the AddMetric layers, and the ops that only they read. Keras lists a layer before those that read it.
std::vector<Config> without_added_metrics(const Config& arguments) {
  std::vector<Config> layers = arguments.at("layers").items();
  if (std::erase_if(layers, [](const Config& layer) { return class_of(layer) == "AddMetric"; }) == 0) return layers;
  std::set<std::string> read;
  add_named_layers(arguments.at("output_layers"), read);
  for (size_t i = layers.size(); i-- > 0;) {
    if (optional_at(layers[i], "module") == op_module && !read.contains(name_of(layers[i]))) {
      layers.erase(layers.begin() + static_cast<std::ptrdiff_t>(i));
      continue;
    }
    for (const Config* history : histories_in(layers[i].at("inbound_nodes"))) add_named_layers(*history, read);
  }
  return layers;
}

/// `ends` is one history, or lists and dicts of them. Puts `history` in the place of the first, and returns that.
Config exchange_first_end(Config& ends, const Config& history) {
  if (ends.is_map() && !ends.keys().empty()) return exchange_first_end(*ends.find(ends.keys()[0]), history);
  require(!ends.items().empty(), "the model has no output.");
  if (ends.items()[0].is_text()) return std::exchange(ends, history);
  std::vector<Config> items = ends.items();
  Config first = exchange_first_end(items[0], history);
  ends = Config::list(std::move(items));
  return first;
}

}  // namespace

void connect_added_losses(Config& arguments, LayerNames& names) {
  Config layers = Config::list();
  std::vector<Config> joined;
  std::set<std::string> functional;
  for (const Config& layer : without_added_metrics(arguments)) {
    if (class_of(layer) == "Functional") functional.insert(name_of(layer));
    if (class_of(layer) == "AddLoss") {
      std::ranges::move(add_loss_calls(layers, layer, names), std::back_inserter(joined));
    } else {
      layers.push_back(layer);
    }
  }
  if (!joined.empty()) {
    Config& ends = *arguments.find("output_layers");
    Config unchanged = ends;
    std::vector<Config> output = exchange_first_end(unchanged, {}).items();
    const std::string name = names.of(output.at(0).as_text() + "/with_losses");
    exchange_first_end(ends, first_result(name));
    // Keras 3 counts a nested Functional's calls from 1 among the outputs, and from 0 in a call.
    if (functional.contains(output[0].as_text())) output.at(1) = output.at(1).as_integer() - 1;
    joined.insert(joined.begin(), tensor_json(Config::list(std::move(output))));
    add_call(layers, layer_json("Identity", Config::map()), name, {Config::list(std::move(joined))});
  }
  arguments.set("layers", std::move(layers));
}

}  // namespace lamina::io
