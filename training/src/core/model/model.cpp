// A model's compiled steps.

#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/network.h>

#include <algorithm>

#include "core/model/language_model.h"
#include "core/model/model_state.h"
#include "core/model/pixel_scale.h"
#include "core/model/provenance.h"

namespace lamina {
namespace {

using detail::CompiledSteps;
using detail::Objective;

/// Whether a training call adds a loss, besides the weights' penalties.
bool adds_a_loss(const Network& network) {
  const detail::EagerScope apart;
  detail::Trace trial;
  Tensors inputs;
  for (const Tensor& input : network.inputs()) inputs.push_back(trial.add_input(input.spec()));
  const size_t penalties = network.losses().size();
  network(inputs, {.training = true}, {});
  return network.losses().size() > penalties;
}

void scale_loss_if_needed(const Network& network, CompileOptions& options) {
  if (options.auto_scale_loss && options.optimizer && options.optimizer->loss_scale() == nullptr &&
      detail::uses_precision(network, detail::Precision::float16)) {
    options.optimizer = LossScaleOptimizer({.inner_optimizer = options.optimizer});
  }
}

/// A batch has two arrays for an input that is sparse.
Tensors called_on(const Network& network, const Tensors& x, bool training) {
  const bool is_sparse = network.inputs().size() == 1 && x.size() == 2;
  return network(is_sparse ? Tensors{detail::sparse_rows(x[0], x[1], network.inputs()[0].shape().back())} : x,
                 {.training = training}, {});
}

using ModelCall = std::function<detail::CallResults(const Tensors& x)>;

/// Without an optimizer, it is a test step.
detail::StepFunction step_of(const Network& network, const Objective* objective, std::optional<Optimizer> optimizer,
                             ModelCall call) {
  const auto score = [objective, call = std::move(call)](const Data& batch) {
    const detail::CallResults results = call(batch.x);
    return objective->score(batch, results.predictions, results.layer_losses);
  };
  if (!optimizer) return detail::compile_step("test_step", network.inputs(), score);
  const auto train = [network, score, optimizer = *std::move(optimizer)](const Data& batch) {
    const GradientTape tape;
    const Tensor loss = score(batch);
    const Variables weights = network.trainable_weights();
    optimizer.apply(tape.gradients(optimizer.scale_loss(loss), weights), weights);
  };
  return detail::compile_step("train_step", network.inputs(), train);
}

// The steps hold the network, not the model, which holds them.
std::unique_ptr<CompiledSteps> make_steps(const Model& model, const CompileOptions& options) {
  const Network& network = model;
  detail::require_unscaled_pixels(network);
  auto steps = std::make_unique<CompiledSteps>(
      CompiledSteps{Objective(options, network.output_names(), model.model_state().output_kinds), network.outputs()});
  for (size_t i = 0; i < network.outputs().size(); ++i)
    steps->objective.set_deviations(i, detail::target_scale_of(network, i).scale);
  const std::optional<detail::Encoding>& encoding = detail::provenance_of(model).encoding();
  if (encoding && !encoding->masks.is_null() && !encoding->targets.empty()) steps->objective.skip_unweighted_pixels();
  if (encoding && encoding->predicts_tokens && detail::scores_each_token(network) && detail::has_token_loss(options))
    steps->objective.count_tokens();
  const Objective* objective = &steps->objective;
  if (!objective->has_loss() && !adds_a_loss(network)) refuse_at(options.loss.where, "compile needs a 'loss'.");
  const auto whole_call = [&network](bool training) {
    return [network, training](const Tensors& x) {
      return detail::CallResults{called_on(network, x, training), network.losses()};
    };
  };
  steps->test_step = step_of(network, objective, {}, whole_call(false));
  if (options.optimizer) steps->train_step = step_of(network, objective, options.optimizer, whole_call(true));
  return steps;
}

}  // namespace

const CompileOptions& detail::compile_options_of(const Model& model) {
  const ModelState& state = model.model_state();
  if (state.compile_failure) throw InputError(*state.compile_failure);
  require(state.compiled.has_value(), "the model '{}' is not compiled, so it has no loss.", model.name());
  return *state.compiled;
}

detail::ModelState::ModelState(const Network& network)
    : predict_step(
          [network](const Tensors& x) -> Tensors {
            require_unscaled_pixels(network);
            return called_on(network, x, false);
          },
          {.name = "predict_step"}),
      output_kinds(std::make_shared<const OutputKinds>(network)) {}

const Optimizer* detail::optimizer_of(const Model& model) {
  const std::optional<CompileOptions>& compiled = model.model_state().compiled;
  return compiled && compiled->optimizer ? &*compiled->optimizer : nullptr;
}

const CompiledSteps& detail::steps_of(const Model& model) {
  const CompileOptions& options = compile_options_of(model);
  const std::lock_guard lock(model.model_state().steps_mutex);
  std::unique_ptr<CompiledSteps>& steps = model.model_state().steps;
  // A Sequential may have grown.
  if (steps == nullptr ||
      !std::ranges::equal(steps->outputs, model.outputs(), {}, &Tensor::identity, &Tensor::identity)) {
    steps = make_steps(model, options);
  }
  return *steps;
}

detail::OutputLosses detail::losses_of(const Model& model) {
  OutputLosses losses;
  for (const Objective::Output& output : steps_of(model).objective.outputs()) losses.push_back(output.loss);
  return losses;
}

const detail::StepFunction& detail::train_step_of(const Model& model) {
  model.optimizer();
  return *steps_of(model).train_step;
}

detail::StepFunction detail::step_after(const Model& model, bool training, ModelCall call) {
  return step_of(model, &steps_of(model).objective, training ? std::optional(model.optimizer()) : std::nullopt,
                 std::move(call));
}

Model::Model(const TensorList& inputs, const TensorList& outputs, const NetworkOptions& options)
    : Model(Network(inputs, outputs, options)) {}

Model::Model(const Network& network) : Network(network), state_(std::make_shared<detail::ModelState>(network)) {
  detail::inherit_provenance(*this, *this);
}

void Model::compile(const CompileOptions& options) const {
  CompileOptions own = options;
  scale_loss_if_needed(*this, own);
  // A language model gets its loss from its data.
  const bool awaits_loss = !own.loss.value && own.loss.items.empty() && built() && detail::scores_each_token(*this);
  state_->steps = built() && !awaits_loss ? make_steps(*this, own) : nullptr;
  state_->compiled = std::move(own);
  state_->compile_failure.reset();
  state_->has_settings_of_file = false;
}

bool Model::compiled() const { return state_->compiled.has_value(); }

Optimizer Model::optimizer() const {
  const CompileOptions& options = detail::compile_options_of(*this);
  require(options.optimizer.has_value(), "training needs an 'optimizer' in compile.");
  return *options.optimizer;
}

Model clone_model(const Model& model) { return Model(detail::cloned_network(model)); }

Sequential::Sequential(const std::vector<Layer>& layers, const NetworkOptions& options, const Location& where)
    : Model(sequence(layers, options, where)) {}

void Sequential::add(const Layer& layer, const Location& where) const {
  append(layer, where);
  detail::inherit_provenance(*this, layer);
  if (std::optional<CompileOptions>& options = model_state().compiled) scale_loss_if_needed(*this, *options);
}

}  // namespace lamina
