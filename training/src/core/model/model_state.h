#pragma once

#include <lamina/graph/function.h>
#include <lamina/training/model.h>

#include <atomic>

#include "core/losses/output_losses.h"
#include "core/model/forward_pass.h"
#include "core/model/objective.h"
#include "core/model/output_kinds.h"
#include "core/model/provenance.h"
#include "core/model/step_function.h"

namespace lamina::detail {

struct BatchChecks;

/// What `compile` makes, once the model's outputs are known.
struct CompiledSteps {
  Objective objective;
  /// The outputs that it was made for.
  Tensors outputs;
  std::optional<StepFunction> train_step = {}, test_step = {};
  /// The trainable weights with which `require_learnable` has passed.
  mutable std::optional<Variables> learnable_weights = {};
  /// What `train_on_batch` and `test_on_batch` keep between calls. Null until the first; guarded by `steps_mutex`.
  mutable std::shared_ptr<BatchChecks> batch_checks = {};
};

struct ModelState {
  explicit ModelState(const Network& network);

  Function<Tensors(const Tensors& x)> predict_step;
  std::optional<CompileOptions> compiled;
  /// Why the compile settings in the model's file cannot be used.
  std::optional<InputError> compile_failure;
  /// Whether `compiled` is what the model's file holds.
  bool has_settings_of_file = false;
  /// They are made when they are first asked for, which a server's threads may do at once.
  std::unique_ptr<CompiledSteps> steps;
  std::mutex steps_mutex;
  std::shared_ptr<const OutputKinds> output_kinds;
  /// Null until training or a file has settled something.
  std::shared_ptr<const Provenance> provenance;
  /// It follows from the model's layers, and so changes as a Sequential grows.
  bool has_inherited = false;
  /// Its file or config has Keras 2's hard sigmoid, in the place of which it has Keras 3's.
  bool had_old_hard_sigmoid = false;
  /// It was made from Keras's JSON of an architecture, whose weights are in another file.
  bool is_from_json = false;
  /// The datasets that a TrainingSource gave for it are outdated once loaded weights bring another encoding.
  enum class Prepared : uint8_t { none, current, outdated };
  std::atomic<Prepared> prepared = Prepared::none;
};

/// Null if it has none.
const Optimizer* optimizer_of(const Model& model);
/// These refuse a model that is not compiled.
const CompileOptions& compile_options_of(const Model& model);
const CompiledSteps& steps_of(const Model& model);
OutputLosses losses_of(const Model& model);
/// This also refuses a model without an optimizer.
const StepFunction& train_step_of(const Model& model);
/// The model's training or test step, with `call` in the place of its own. It lasts until the model is compiled again.
StepFunction step_after(const Model& model, bool training, std::function<CallResults(const Tensors& x)> call);

}  // namespace lamina::detail
