#include <lamina/graph/container.h>
#include <lamina/graph/detail/optimizer_steps.h>
#include <lamina/graph/detail/trace.h>
#include <lamina/training/optimizers.h>

#include <unordered_map>

namespace lamina {

struct Optimizer::State {
  struct Slots {
    /// Keeps the key's address from being used again.
    Variable weight;
    Variables variables;
  };

  Config description;
  std::vector<std::string> slot_names;
  Rule rule;
  Variable iterations, learning_rate;
  std::mutex mutex;
  std::unordered_map<const detail::VariableState*, Slots> slots;
};

namespace {

Variable state_variable(const Tensor& value, std::string name) {
  return Variable(value, {.name = std::move(name), .role = Role::optimizer_slot});
}

template <Options T>
Config described(const char* class_name, const T& options) {
  check_options(options, class_name);
  return Config::object("optimizers", class_name, write_options(options));
}

Optimizer::Rule sgd_rule(const SGDOptions& options) {
  return [options](const Optimizer::Step& step) -> Tensors {
    if (step.slots.empty()) return prim::record_step(prim::SgdStep{}, {step.weight, step.gradient, step.learning_rate});
    return prim::record_step(prim::MomentumStep{options.momentum, options.nesterov},
                             {step.weight, step.gradient, step.learning_rate, step.slots[0]});
  };
}

Optimizer::Rule adam_rule(const AdamOptions& options) {
  return [options](const Optimizer::Step& step) -> Tensors {
    // Keras puts both bias corrections into the step size. The compiler computes it once for all weights.
    const Tensor step_size = step.learning_rate * ops::sqrt(1 - ops::power(options.beta_2, step.number)) /
                             (1 - ops::power(options.beta_1, step.number));
    return prim::record_step(prim::AdamStep{options.beta_1, options.beta_2, options.epsilon},
                             {step.weight, step.gradient, step_size, step.slots[0], step.slots[1]});
  };
}

void add_built_ins(Registry<Optimizer>& registry) {
  registry.add("SGD",
               [](const Config& arguments) -> Optimizer { return SGD(read_options<SGDOptions>(arguments, "SGD")); });
  registry.add("Adam",
               [](const Config& arguments) -> Optimizer { return Adam(read_options<AdamOptions>(arguments, "Adam")); });
  registry.add_alias("sgd", "SGD");
  registry.add_alias("adam", "Adam");
}

}  // namespace

Registry<Optimizer>& optimizer_registry() {
  static Registry<Optimizer> registry("optimizer", add_built_ins);
  return registry;
}

Optimizer::Optimizer(const char* name) : Optimizer(from_config(name)) {}
Optimizer Optimizer::from_config(const Config& config) { return optimizer_registry().make(config); }

Optimizer::Optimizer(Config description, std::vector<std::string> slot_names, Rule rule)
    : state_(std::make_shared<State>()) {
  state_->iterations = state_variable(tensor(0, DType::int64), "iteration");
  state_->learning_rate =
      state_variable(tensor(description.arguments().at("learning_rate").as_real()), "learning_rate");
  state_->description = std::move(description);
  state_->slot_names = std::move(slot_names);
  state_->rule = std::move(rule);
}

const Variable& Optimizer::learning_rate() const { return state_->learning_rate; }
const Variable& Optimizer::iterations() const { return state_->iterations; }

Variables Optimizer::slots(const Variable& weight) const {
  const std::lock_guard lock(state_->mutex);
  State::Slots& slots = state_->slots[weight.identity()];
  if (slots.weight.defined()) return slots.variables;
  const detail::EagerScope outside_traces;
  const ContainerScope container(weight.container());
  Variables made;
  for (const std::string& name : state_->slot_names) {
    made.push_back(state_variable(ops::zeros(weight.shape(), weight.dtype()), weight.name() + "_" + name));
  }
  slots = {weight, made};
  return made;
}

void Optimizer::apply(const Tensors& gradients, const Variables& weights) const {
  require(gradients.size() == weights.size(), "the optimizer got {} gradients for {} weights.", gradients.size(),
          weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!gradients[i].defined()) continue;
    require(compatible(gradients[i].shape(), weights[i].shape()),
            "the weight '{}' has shape {}, but its gradient has {}.", weights[i].name(), weights[i].shape(),
            gradients[i].shape());
  }
  const Tensor number = iterations() + 1, rate = learning_rate();
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const DType dtype = weights[i].dtype();
    const Variables own = slots(weights[i]);
    const Tensors updated = state_->rule({weights[i],
                                          ops::cast(gradients[i], dtype),
                                          {own.begin(), own.end()},
                                          ops::cast(rate, dtype),
                                          ops::cast(number, dtype)});
    require(updated.size() == 1 + own.size(), "the optimizer's rule must give {} tensors, got {}.", 1 + own.size(),
            updated.size());
    weights[i].assign(weights[i].constrained(updated[0]));
    for (size_t slot = 0; slot < own.size(); ++slot) own[slot].assign(updated[1 + slot]);
  }
  iterations().assign(number);
}

bool Optimizer::has_slots(const Variable& weight) const {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->slots.find(weight.identity());
  return found != state_->slots.end() && found->second.weight.defined();
}

Config Optimizer::config() const {
  const detail::EagerScope outside_traces;
  Config description = state_->description;
  description.find(description.class_name())->set("learning_rate", learning_rate().item<double>());
  return description;
}

LearningRate LearningRate::from_config(const Config& config) {
  require(!config.is_map(), "schedules such as '{}' are not supported yet. Give a number.",
          config.is_map() ? config.class_name() : "");
  return config.as_real();
}

Config SGDOptions::unsupported() {
  Config unsupported = Config::map({{"use_ema", false}, {"ema_momentum", 0.99}});
  for (const char* name : {"weight_decay", "clipnorm", "clipvalue", "global_clipnorm", "ema_overwrite_frequency",
                           "loss_scale_factor", "gradient_accumulation_steps"}) {
    unsupported.set(name, nullptr);
  }
  return unsupported;
}

Config AdamOptions::unsupported() {
  Config unsupported = SGDOptions::unsupported();
  unsupported.set("amsgrad", false);
  return unsupported;
}

SGD::SGD(const SGDOptions& options)
    : Optimizer(described("SGD", options), std::vector<std::string>(options.momentum > 0 ? 1 : 0, "momentum"),
                sgd_rule(options)) {}

Adam::Adam(const AdamOptions& options)
    : Optimizer(described("Adam", options), {"momentum", "velocity"}, adam_rule(options)) {}

}  // namespace lamina
