#include "core/checks/learnable.h"

#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/checks/data_check.h"
#include "core/losses/loss_facts.h"
#include "core/losses/loss_terms.h"
#include "core/model/flat_trace.h"
#include "core/model/model_state.h"

namespace lamina::detail {
namespace {

/// Why the loss cannot train this output; empty if it can.
std::string mismatch_of(const Model& model, size_t index, const std::string& name, const Loss& loss) {
  using Form = OutputKind::Form;
  constexpr auto two_classes =
      "For two classes, give it one unit with `activation: sigmoid` and the loss binary_crossentropy, or two units "
      "with `activation: softmax`.";
  const Form form = kind_of(model, index).form;
  if (form == Form::softmax_of_one_unit)
    return format_text("the output '{}' is a softmax over one unit, which is always 1. {}", name, two_classes);

  const std::optional<int> axis = class_axis_of(loss);
  const Shape& shape = model.outputs()[index].shape();
  if (axis && class_of(loss).ends_with("Crossentropy") && shape[shape.axis(*axis)] == 1)
    return format_text("the output '{}' has one unit, so {} is always 0. {}", name, class_of(loss), two_classes);

  if (!takes_probabilities(loss) || (form != Form::scores && form != Form::rectified)) return "";
  const std::string as_logits = format_text(", or {}write the loss as `{{{}: {{from_logits: true}}}}`",
                                            form == Form::rectified ? "give it none and " : "", class_of(loss));
  return format_text("the loss takes probabilities, but the output '{}' {}. Give its last layer `activation: {}`{}.",
                     name, form == Form::rectified ? "comes from a ReLU" : "has no activation that makes them",
                     is_binary_crossentropy(loss) ? "sigmoid" : "softmax",
                     class_of(loss).ends_with("Crossentropy") ? as_logits : "");
}

/// Why a layer of the model parts the pictures from their targets; empty if none does.
std::string mixing_in(const Model& model) {
  for (const LayerVariables& each : variables_by_path(model)) {
    if (!each.layer.traits().mixes_rows) continue;
    return format_text(
        "{} '{}' mixes the pictures of a batch, but a layer of the model cannot mix their targets. Move it to the "
        "`augment` of the data.",
        each.layer.class_name(), each.layer.name());
  }
  return "";
}

std::string mismatch_of(const Model& model, size_t index, const Objective::Output& output) {
  if (!output.loss || output.loss_weight == 0) return "";
  for (const Objective::Term& term : output.terms) {
    if (term.weight == 0) continue;
    if (std::string cause = mismatch_of(model, index, output.name, term.loss); !cause.empty()) return cause;
    if (is_overlap(term.loss) && gives_logits(kind_of(model, index), output.loss)) {
      return format_text(
          "{} takes probabilities, but the output '{}' gives logits. Give its last layer `activation: "
          "sigmoid` or `softmax`, and leave `from_logits` out.",
          class_of(term.loss), output.name);
    }
  }
  return output.terms.empty() ? mismatch_of(model, index, output.name, *output.loss) : "";
}

size_t weight_penalty_count(const Model& model) {
  // A new trace sees no loss that a call has added.
  const EagerScope apart;
  const Trace empty;
  return model.losses().size();
}

/// The weights' penalties do not count: they train a weight towards 0, whatever the data says.
bool losses_reach_a_weight(const Model& model, const Data& sample) {
  const EagerScope apart;
  Trace trace;
  const GradientTape tape;
  const Tensors predictions = model(trace.add_inputs(batch_specs(model, sample.x)), {.training = true}, {});
  const Tensors targets = trace.add_inputs(batch_specs(model, sample.y));
  Tensors losses = model.losses();
  losses.resize(losses.size() - std::min(losses.size(), weight_penalty_count(model)));
  const std::vector<Objective::Output>& outputs = steps_of(model).objective.outputs();
  for (size_t i = 0; i < targets.size(); ++i) {
    if (outputs[i].loss && outputs[i].loss_weight != 0)
      losses.push_back(steps_of(model).objective.loss_of(i, {{}, targets}, predictions[i]));
  }
  return std::ranges::any_of(tape.gradients(losses, model.trainable_weights()), &Tensor::defined);
}

/// A model without trainable weights may still be fitted for its statistics, or for a user's own updates.
bool updates_its_state(const Model& model, const Data& sample) {
  const Graph graph = flat_trace(batch_specs(model, sample.x),
                                 [&](const Tensors& x) -> Tensors { return model(x, {.training = true}, {}); });
  const auto is_kept = [](const Variable& each) {
    return each.role() == Role::weight || each.role() == Role::statistic;
  };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const AssignVariables* assign = as_assign(*node.op);
    return assign != nullptr && std::ranges::any_of(assign->variables, is_kept);
  });
}

}  // namespace

void require_learnable(const Model& model, const Data& sample) {
  const CompiledSteps& steps = steps_of(model);
  const Variables weights = model.trainable_weights();
  if (steps.learnable_weights == weights) return;
  const Location& where = compile_options_of(model).loss.where;
  const bool is_from_file = model.model_state().has_settings_of_file;
  std::vector<std::string> causes = {mixing_in(model)};
  for (size_t i = 0; i < steps.objective.outputs().size(); ++i) {
    causes.push_back(mismatch_of(model, i, steps.objective.outputs()[i]));
  }
  for (const std::string& cause : causes) {
    if (cause.empty()) continue;
    if (!is_from_file) throw InputError(cause, where);
    warn(InputError(cause, where).what());
  }
  if (!is_from_file && weights.empty() && !updates_its_state(model, sample)) {
    refuse_at(where,
              "the model '{}' has no trainable weights, so training would change nothing. Make a layer trainable.",
              model.name());
  }
  if (!is_from_file && !weights.empty() && !losses_reach_a_weight(model, sample)) {
    refuse_at(
        where,
        "the loss gives no trainable weight a gradient, so training would change nothing. Look for frozen "
        "layers, and for an argmax, a comparison, a rounding or a stop_gradient between the weights and the loss.");
  }
  steps.learnable_weights = weights;
}

}  // namespace lamina::detail
