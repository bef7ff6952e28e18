#pragma once

#include <lamina/graph/function.h>
#include <lamina/training/model.h>

#include "fit/fit_data.h"
#include "model/objective.h"
#include "model/step_function.h"

namespace lamina::detail {

/// What `compile` makes, once the model's outputs are known.
struct CompiledSteps {
  Objective objective;
  /// The outputs that it was made for.
  Tensors outputs;
  std::optional<StepFunction> train_step = {}, test_step = {};
};

struct ModelState {
  explicit ModelState(const Network& network);

  Function<Tensors(const Tensors& x)> predict_step;
  std::optional<CompileOptions> compiled;
  /// Why the compile settings in the model's file cannot be used.
  std::optional<InputError> compile_failure;
  std::unique_ptr<CompiledSteps> steps;
  /// What is saved with the model, such as the encoding of its data: a map, or null.
  Config attachments;
};

/// Null if it has none.
const Optimizer* optimizer_of(const Model& model);
/// These refuse a model that is not compiled.
const CompileOptions& compile_options_of(const Model& model);
const CompiledSteps& steps_of(const Model& model);
OutputLosses losses_of(const Model& model);
/// Also refuses one without an optimizer.
const StepFunction& train_step_of(const Model& model);

}  // namespace lamina::detail
