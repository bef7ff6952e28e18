#include <lamina/graph/internal/ir.h>
#include <lamina/training/trainer.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "core/base/layer_classes.h"
#include "core/model/model_state.h"
#include "run/fit.h"
#include "run/tracked_state.h"

namespace lamina {
namespace {

using detail::Phase;
using VariableSet = std::unordered_set<const detail::VariableState*>;

template <class Handle>
void add_named(detail::TrackedState::Named<Handle>& list, const std::string& name, const Handle& handle) {
  // The name becomes part of a path in checkpoints.
  require(!name.empty() && name != "vars" && name.find_first_of("/\\.") == std::string::npos,
          "tracked state needs a name other than 'vars' and without '/', '\\' or '.', got '{}'.", name);
  require(std::none_of(list.begin(), list.end(), [&](const auto& entry) { return entry.first == name; }),
          "the name '{}' is tracked twice. Give each a name of its own.", name);
  list.emplace_back(name, handle);
}

const char* what_to_track(const Variable& variable) {
  if (variable.role() == Role::optimizer_slot) return "its optimizer";
  if (variable.role() == Role::metric) return "its metric";
  return variable.role() == Role::rng ? "its seed generator or layer" : "it, or its layer,";
}

/// The variables that the trace being recorded writes, which must all be tracked.
VariableSet checked_writes(const detail::TrackedState& state, const char* step) {
  VariableSet tracked, written;
  for (const Variable& variable : state.all_variables()) tracked.insert(variable.identity());
  for (const detail::Node& node : detail::Trace::active()->nodes()) {
    const detail::AssignVariables* assign = detail::as_assign(*node.op);
    if (assign == nullptr) continue;
    for (const Variable& variable : assign->variables) {
      written.insert(variable.identity());
      if (tracked.contains(variable.identity())) continue;
      const bool is_in_layer = node.origin != nullptr && node.origin->kind == detail::Origin::Kind::layer;
      refuse("{} writes the variable '{}'{}, which checkpoints would lose. Pass {} to track.", step, variable.name(),
             is_in_layer ? format_text(" in the layer '{}'", node.origin->name) : "", what_to_track(variable));
    }
  }
  return written;
}

}  // namespace

class Trainer::OwnSteps final : public detail::Steps {
 public:
  explicit OwnSteps(Trainer& trainer)
      : trainer_(trainer),
        train_(trainer, &Trainer::train_step, "train_step"),
        test_(trainer, &Trainer::test_step, "test_step") {}

  const Trainee& trainee() const override { return trainer_; }

  Dataset checked(const Dataset& data, const std::string& prefix) override {
    detail::require_rows(data, prefix);
    return data;
  }

  detail::Batches batches(Phase phase, const Dataset& data, int batch_size) override {
    detail::Batches batches(data, batch_size, {}, detail::current_ranks());
    // A step that cannot be traced must fail now, not at an epoch's end.
    for (const int64_t index : {int64_t{0}, batches.count() - 1})
      detail::prepare_step(step(phase).function, batches, index);
    detail::align_ranks(step(phase).function, batches);
    return batches;
  }

  void run(Phase phase, const Data& batch) override { step(phase).function(batch.x, batch.y, batch.sample_weight); }

  Logs logs(Phase phase) const override {
    Logs logs;
    for (const auto& [name, metric] : trainer_.tracked_->metrics) {
      if (step(phase).updates(metric)) detail::add_result(logs, name, metric.result());
    }
    return logs;
  }

  void reset_logs() override {
    for (const auto& entry : trainer_.tracked_->metrics) entry.second.reset_state();
  }

  std::vector<Metric> metrics() const override {
    std::vector<Metric> all;
    all.reserve(trainer_.tracked_->metrics.size());
    for (const auto& entry : trainer_.tracked_->metrics) all.push_back(entry.second);
    return all;
  }

  void show_losses(detail::LossWatch& watch) const override {
    for (const auto& [name, variable] : train_.loss_variables) watch.look_at(name, variable);
  }

  std::vector<Layer> layers() const override {
    std::vector<Layer> all;
    all.reserve(trainer_.tracked_->layers.size());
    for (const auto& entry : trainer_.tracked_->layers) all.push_back(entry.second);
    return all;
  }
  Config settings() const override { return trainer_.tracked_->settings(); }
  io::ModelFile snapshot() const override { return trainer_.tracked_->snapshot(); }
  detail::Restoration restoration(const io::ModelFile& snapshot) const override {
    return trainer_.tracked_->restoration(snapshot);
  }

 private:
  /// A compiled step, and what its traces have shown that it writes.
  struct Step {
    Step(Trainer& trainer, void (Trainer::*method)(const Data&), const char* name)
        : function(detail::compile_step(name, {}, [this, &trainer, method, name](const Data& batch) {
            (trainer.*method)(batch);
            note_writes(*trainer.tracked_, name);
          })) {}

    void note_writes(const detail::TrackedState& state, const char* step_name) {
      written.merge(checked_writes(state, step_name));
      loss_variables.clear();
      for (const auto& [name, metric] : state.metrics) {
        if (!updates(metric) || (name != "loss" && !name.ends_with("_loss"))) continue;
        for (const Variable& variable : metric.variables()) {
          if (variable.shape().elements() == 1) loss_variables.emplace_back(name, variable);
        }
      }
    }

    bool updates(const Metric& metric) const {
      const Variables variables = metric.variables();
      return std::any_of(variables.begin(), variables.end(),
                         [&](const Variable& variable) { return written.contains(variable.identity()); });
    }

    detail::StepFunction function;
    VariableSet written;
    detail::TrackedState::Named<Variable> loss_variables;
  };

  const Step& step(Phase phase) const { return phase == Phase::train ? train_ : test_; }

  Trainer& trainer_;
  Step train_, test_;
};

Trainer::Trainer() : tracked_(std::make_unique<detail::TrackedState>()), steps_(std::make_unique<OwnSteps>(*this)) {}
Trainer::~Trainer() = default;

History Trainer::fit(const TensorList& x, const TensorList& y, const FitOptions& options) {
  return detail::fit(*steps_, Data{x, y, options.sample_weight}, options);
}

Logs Trainer::evaluate(const TensorList& x, const TensorList& y, const EvaluateOptions& options) {
  return detail::evaluate(*steps_, Data{x, y, options.sample_weight}, options);
}

History Trainer::fit(const Dataset& data, const FitOptions& options) {
  detail::require_fitting(data, options.batch_size, options.sample_weight);
  return detail::fit(*steps_, data, options);
}

Logs Trainer::evaluate(const Dataset& data, const EvaluateOptions& options) {
  detail::require_fitting(data, options.batch_size, options.sample_weight);
  return detail::evaluate(*steps_, data, options);
}

void Trainer::test_step(const Data& /*batch*/) {
  refuse("evaluate and 'validation_data' need a test_step, which this trainer does not override.");
}

Variables Trainer::weights() const {
  Variables all;
  VariableSet seen;
  for (const auto& entry : tracked_->layers) {
    for (const Variable& weight : entry.second.weights()) {
      if (seen.insert(weight.identity()).second) all.push_back(weight);
    }
  }
  for (const auto& entry : tracked_->variables) {
    const Role role = entry.second.role();
    if ((role == Role::weight || role == Role::statistic) && seen.insert(entry.second.identity()).second)
      all.push_back(entry.second);
  }
  return all;
}

std::vector<Optimizer> Trainer::optimizers() const {
  std::vector<Optimizer> all;
  all.reserve(tracked_->optimizers.size());
  for (const auto& entry : tracked_->optimizers) all.push_back(entry.second);
  return all;
}

void Trainer::save_checkpoint(const std::string& path) const {
  io::write_weights_file(path, tracked_->snapshot(), detail::registered_layer_class);
}

void Trainer::load_checkpoint(const std::string& path) {
  const io::ModelFile file = io::read_model_file(path, detail::registered_layer_class);
  located({path}, [&] { tracked_->restoration(file).commit(); });
}

void Trainer::add(const std::string& name, const Layer& layer) {
  require(layer != Layer(), "the layer to track as '{}' was never made.", name);
  add_named(tracked_->layers, name, layer);
}

void Trainer::add(const std::string& name, const Variable& variable) {
  require(variable.defined(), "the variable to track as '{}' was never made.", name);
  add_named(tracked_->variables, name, variable);
}

void Trainer::add(const std::string& name, const Optimizer& optimizer) {
  add_named(tracked_->optimizers, name, optimizer);
}

void Trainer::add(const Metric& metric) { add_named(tracked_->metrics, metric.name(), metric); }

}  // namespace lamina
