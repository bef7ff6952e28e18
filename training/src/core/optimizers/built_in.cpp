// The built-in optimizers' classes and names.

#include <lamina/graph/internal/base.h>
#include <lamina/layers/internal/core.h>

#include "core/optimizers/algorithms.h"
#include "core/optimizers/loss_scale.h"

namespace lamina {
namespace {

template <Options T>
std::shared_ptr<detail::OptimizerState> built_in(const char* class_name, const T& options) {
  check_options(options, class_name);
  Config arguments = write_options(options);
  if (options.name.empty()) arguments.set("name", detail::snake_case(class_name));
  return std::make_shared<detail::OptimizerState>(Config::object("optimizers", class_name, std::move(arguments)),
                                                  options.learning_rate, detail::algorithm_of(options));
}

void add_built_ins(Registry<Optimizer>& registry) {
  using detail::add_class;
  add_class<SGD, SGDOptions>(registry, "SGD", {"sgd"});
  add_class<Adam, AdamOptions>(registry, "Adam", {"adam"});
  add_class<AdamW, AdamWOptions>(registry, "AdamW", {"adamw"});
  add_class<Adadelta, AdadeltaOptions>(registry, "Adadelta", {"adadelta"});
  add_class<Adafactor, AdafactorOptions>(registry, "Adafactor", {"adafactor"});
  add_class<Adagrad, AdagradOptions>(registry, "Adagrad", {"adagrad"});
  add_class<Adamax, AdamaxOptions>(registry, "Adamax", {"adamax"});
  add_class<Ftrl, FtrlOptions>(registry, "Ftrl", {"ftrl"});
  add_class<Lamb, LambOptions>(registry, "Lamb", {"lamb"});
  add_class<Lion, LionOptions>(registry, "Lion", {"lion"});
  detail::add_loss_scale_optimizer(registry);
  add_class<Muon, MuonOptions>(registry, "Muon", {"muon"});
  add_class<Nadam, NadamOptions>(registry, "Nadam", {"nadam"});
  add_class<RMSprop, RMSpropOptions>(registry, "RMSprop", {"rmsprop"});
}

}  // namespace

Registry<Optimizer>& optimizer_registry() {
  static Registry<Optimizer> registry("optimizer", add_built_ins);
  return registry;
}

SGD::SGD(const SGDOptions& options) : Optimizer(built_in("SGD", options)) {}
Adam::Adam(const AdamOptions& options) : Optimizer(built_in("Adam", options)) {}
AdamW::AdamW(const AdamWOptions& options) : Optimizer(built_in("AdamW", options)) {}
Adadelta::Adadelta(const AdadeltaOptions& options) : Optimizer(built_in("Adadelta", options)) {}
Adafactor::Adafactor(const AdafactorOptions& options) : Optimizer(built_in("Adafactor", options)) {}
Adagrad::Adagrad(const AdagradOptions& options) : Optimizer(built_in("Adagrad", options)) {}
Adamax::Adamax(const AdamaxOptions& options) : Optimizer(built_in("Adamax", options)) {}
Ftrl::Ftrl(const FtrlOptions& options) : Optimizer(built_in("Ftrl", options)) {}
Lamb::Lamb(const LambOptions& options) : Optimizer(built_in("Lamb", options)) {}
Lion::Lion(const LionOptions& options) : Optimizer(built_in("Lion", options)) {}
Muon::Muon(const MuonOptions& options) : Optimizer(built_in("Muon", options)) {}
Nadam::Nadam(const NadamOptions& options) : Optimizer(built_in("Nadam", options)) {}
RMSprop::RMSprop(const RMSpropOptions& options) : Optimizer(built_in("RMSprop", options)) {}

}  // namespace lamina
