#include "functions/stored_values.h"

#include <array>

#include "ir/codec.h"
#include "ir/variable_state.h"

namespace lamina::detail {
namespace {

// In the order of the enums.
constexpr std::array role_names = {"weight", "statistic", "rng", "carried_state", "metric", "optimizer_slot"};
constexpr std::array aggregation_names = {"mean", "sum", "first_replica"};
constexpr std::array origin_names = {"layer", "function"};

template <class Enum, size_t Count>
Enum named(const std::array<const char*, Count>& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  require(found != names.end(), "'{}' is unknown here.{}", name, suggest(name, {names.begin(), names.end()}));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

Config write_spec(const Spec& spec) {
  return Config::map({{"dtype", write_value(spec.dtype)}, {"shape", write_value(spec.shape)}});
}

Spec read_spec(const Config& config) {
  Spec spec;
  read_value(config.at("dtype"), spec.dtype);
  read_value(config.at("shape"), spec.shape);
  return spec;
}

Config write_tensor(const Tensor& tensor) {
  Config config = write_spec(tensor.spec());
  config.set("bytes", Config::bytes({elements_of<char>(tensor), tensor.spec().bytes()}));
  return config;
}

Tensor read_tensor(const Config& config) { return checked_tensor(read_spec(config), config.at("bytes").as_bytes()); }

Config write_variable(const Variable& variable) {
  const EagerScope now;
  const VariableOptions& options = variable.identity()->options;
  Config config = Config::map({{"name", variable.name()},
                               {"trainable", options.trainable},
                               {"role", role_names.at(static_cast<size_t>(options.role))},
                               {"aggregation", aggregation_names.at(static_cast<size_t>(variable.aggregation()))},
                               {"value", write_tensor(variable.read())}});
  if (options.shared) config.set("shared_in", variable.container());
  return config;
}

Variable read_variable(const Config& config) {
  VariableOptions options{.trainable = config.at("trainable").as_bool(),
                          .name = config.at("name").as_text(),
                          .role = named<Role>(role_names, config.at("role").as_text()),
                          .aggregation = named<Aggregation>(aggregation_names, config.at("aggregation").as_text())};
  if (const Config* container = config.find("shared_in")) {
    options.container = container->as_text();
    options.shared = true;
  }
  return Variable(read_tensor(config.at("value")), options);
}

Config write_origin(const OriginPtr& origin) {
  if (origin == nullptr) return Config::list();
  Config chain = write_origin(origin->outer);
  chain.push_back(Config::map({{origin_names.at(static_cast<size_t>(origin->kind)), origin->name}}));
  return chain;
}

OriginPtr read_origin(const Config& config) {
  OriginPtr origin;
  for (const Config& link : config.items()) {
    require(link.keys().size() == 1, "an op's origin must name one layer or function at each level.");
    const std::string& kind = link.keys()[0];
    origin = std::make_shared<Origin>(Origin{named<Origin::Kind>(origin_names, kind), link.at(kind).as_text(), origin});
  }
  return origin;
}

}  // namespace lamina::detail
