// A model's compiled steps.

#include <lamina/graph/detail/trace.h>
#include <lamina/graph/gradient.h>
#include <lamina/layers/detail/layer_precision.h>

#include <algorithm>

#include "model/model_state.h"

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

// The steps hold the network, not the model, which holds them.
std::unique_ptr<CompiledSteps> make_steps(const Network& network, const CompileOptions& options) {
  auto steps =
      std::make_unique<CompiledSteps>(CompiledSteps{Objective(options, network.output_names()), network.outputs()});
  const Objective* objective = &steps->objective;
  if (!objective->has_loss() && !adds_a_loss(network)) refuse_at(options.loss.where, "compile needs a 'loss'.");
  const auto score = [network, objective](const Data& batch, bool training) {
    const Tensors predictions = network(batch.x, {.training = training}, {});
    return objective->score(batch, predictions, network.losses());
  };
  steps->test_step =
      detail::compile_step("test_step", network.inputs(), [score](const Data& batch) { score(batch, false); });
  if (!options.optimizer) return steps;

  const auto train = [network, score, optimizer = *options.optimizer](const Data& batch) {
    const GradientTape tape;
    const Tensor loss = score(batch, true);
    const Variables weights = network.trainable_weights();
    optimizer.apply(tape.gradients(optimizer.scale_loss(loss), weights), weights);
  };
  steps->train_step = detail::compile_step("train_step", network.inputs(), train);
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
    : predict_step([network](const Tensors& x) -> Tensors { return network(x, {.training = false}, {}); },
                   {.name = "predict_step"}) {}

const Optimizer* detail::optimizer_of(const Model& model) {
  const std::optional<CompileOptions>& compiled = model.model_state().compiled;
  return compiled && compiled->optimizer ? &*compiled->optimizer : nullptr;
}

const CompiledSteps& detail::steps_of(const Model& model) {
  const CompileOptions& options = compile_options_of(model);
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

Model::Model(const TensorList& inputs, const TensorList& outputs, const NetworkOptions& options)
    : Model(Network(inputs, outputs, options)) {}

Model::Model(const Network& network) : Network(network), state_(std::make_shared<detail::ModelState>(network)) {}

void Model::compile(const CompileOptions& options) const {
  CompileOptions own = options;
  scale_loss_if_needed(*this, own);
  state_->steps = built() ? make_steps(*this, own) : nullptr;
  state_->compiled = std::move(own);
  state_->compile_failure.reset();
}

bool Model::compiled() const { return state_->compiled.has_value(); }

Optimizer Model::optimizer() const {
  const CompileOptions& options = detail::compile_options_of(*this);
  require(options.optimizer.has_value(), "training needs an 'optimizer' in compile.");
  return *options.optimizer;
}

Sequential::Sequential(const std::vector<Layer>& layers, const NetworkOptions& options, const Location& where)
    : Model(sequence(layers, options, where)) {}

void Sequential::add(const Layer& layer, const Location& where) const {
  append(layer, where);
  if (std::optional<CompileOptions>& options = model_state().compiled) scale_loss_if_needed(*this, *options);
}

}  // namespace lamina
