#include "core/checks/data_check.h"

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>

#include <cmath>

#include "core/losses/targets.h"
#include "core/model/model_state.h"

namespace lamina::detail {
namespace {

Spec of_any_batch(Spec spec) {
  spec.shape[0] = unknown;
  return spec;
}

/// Refuses the first value that is no whole number from `low` to `high`, as `complaint`.
void require_whole_numbers(const NamedArray& array, double low, double high, const std::string& complaint,
                           std::optional<int> also_allowed = {}) {
  const int64_t count = array.values.shape().elements();
  const Tensor numbers = widened(array.values);
  with_element_type(numbers.dtype(), [&]<class Element>(Element) {
    const std::span<const Element> values = numbers.values<Element>();
    for (int64_t i = 0; i < count; ++i) {
      const auto value = static_cast<double>(values[i]);
      if ((value >= low && value <= high && value == std::trunc(value)) || value == also_allowed) continue;
      refuse("row {} of {} holds {}, {}", array.row_of(i), array.name, values[i], complaint);
    }
  });
}

void check_shape(const NamedArray& array, const Spec& input, const std::string& input_name) {
  Shape shape = of_any_batch(array.values.spec()).shape, whole = array.values.shape();
  if (shape.rank() + 1 == input.rank() && input.shape.back() == 1) shape.push_back(1);
  if (array.all_rows) whole[0] = *array.all_rows;
  require(compatible(shape, input.shape), "{} has shape {}, but the model's input '{}' takes {}.", array.name, whole,
          input_name, input.shape);
}

Tensor checked_input(const NamedArray& array, const Spec& input, const std::string& input_name) {
  check_shape(array, input, input_name);
  if (!is_floating(input.dtype) && array.values.dtype() != input.dtype) {
    const double limit = input.dtype == DType::int64 ? 0x1p63 : (input.dtype == DType::int32 ? INT32_MAX : 1);
    require_whole_numbers(array, input.dtype == DType::boolean ? 0 : -limit - 1, limit,
                          format_text("but the model's input '{}' takes {}.", input_name, input.dtype));
  }
  return converted(array.values, input.dtype);
}

/// A trace that is never run, in which losses and metrics refuse what does not fit them.
class Trial {
 public:
  /// The inputs may fix lengths that the model leaves open.
  Trial(const Model& model, const Specs& x) {
    Tensors inputs;
    for (const Spec& array : x) {
      Spec spec = of_any_batch(array);
      if (model.built() && model.inputs()[inputs.size()].shape()[0].known())
        spec.shape[0] = model.inputs()[inputs.size()].shape()[0];
      inputs.push_back(trace_.add_input(spec));
    }
    predictions_ = model(inputs, {}, {});
  }

  const Spec& prediction(size_t index) const { return predictions_[index].spec(); }

  /// Blames `array`, which is the targets or the weights.
  void score(size_t index, const Objective& objective, const Spec& targets, const NamedArray& array, bool is_weights) {
    try {
      Data batch = {{}, Tensors(index + 1, trace_.add_input(of_any_batch(targets)))};
      if (is_weights) batch.sample_weight = trace_.add_input(of_any_batch({array.values.shape()}));
      objective.loss_of(index, batch, predictions_[index]);
      objective.update_metrics(index, batch, predictions_[index]);
    } catch (Error& error) {
      error.add_context(format_text("{} does not fit the output '{}': ", array.name, objective.outputs()[index].name));
      error.locate(array.where);
      throw;
    }
  }

 private:
  Trace trace_;
  Tensors predictions_;
};

using Target = DataCheck::Target;

Tensor checked_target(const NamedArray& array, const Target& target) {
  if (const std::optional<int64_t> classes = target.classes) {
    require_whole_numbers(
        array, 0, static_cast<double>(*classes - 1),
        format_text("but the {} classes of the output '{}' are 0 to {}.", *classes, target.name, *classes - 1),
        target.ignored_class);
  }
  return converted(array.values, target.dtype);
}

std::vector<Target> targets_of(const Model& model, const Specs& x, const NamedData& sample) {
  const NamedArrays &y = sample.y, &sample_weight = sample.sample_weight;
  const Objective& objective = steps_of(model).objective;
  const std::vector<Objective::Output>& outputs = objective.outputs();
  std::optional<Trial> holder;
  Trial& trial = *located(sample.x[0].where, [&] { return &holder.emplace(model, x); });
  std::vector<Target> targets;
  for (size_t i = 0; i < y.size(); ++i) {
    const Spec& prediction = trial.prediction(i);
    require(!is_storage_type(prediction.dtype),
            "the output '{}' is {}, a storage type, which would round its targets. Cast it to {}.", outputs[i].name,
            prediction.dtype, arithmetic_type(prediction.dtype));
    const std::optional<Loss>& loss = outputs[i].loss;
    const bool has_labels = loss && loss->traits().class_axis;
    Target& target = targets.emplace_back(Target{outputs[i].name, has_labels ? DType::int32 : prediction.dtype});
    const Spec given = {y[i].values.shape(), target.dtype};
    trial.score(i, objective, given, y[i], false);
    if (!sample_weight.empty()) trial.score(i, objective, given, sample_weight[sample_weight.size() > 1 ? i : 0], true);
    if (!has_labels) continue;
    target.classes = prediction.shape[prediction.shape.axis(loss->traits().class_axis.value_or(-1))];
    target.ignored_class = loss->traits().ignore_class;
  }
  return targets;
}

Tensor checked_weights(const NamedArray& array) {
  Tensor weights = converted(array.values, DType::float32);
  const std::span<const float> values = weights.values<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (std::abs(values[i]) <= largest_squarable(DType::float32)) continue;
    refuse_at(array.where, "row {} of {} holds {}, which is no weight.", array.row_of(i), array.name, values[i]);
  }
  return weights;
}

}  // namespace

void require_array_count(size_t count, const std::vector<std::string>& names, const char* what, const Location& where) {
  if (count != names.size())
    refuse_at(where, "the model needs an array for each of its {}s ({}), got {}.", what, names, count);
}

Specs batch_specs(const Model& model, const Tensors& arrays) {
  const Dim rows = model.inputs()[0].shape()[0];
  Specs specs = specs_of(arrays);
  for (Spec& spec : specs) spec.shape[0] = rows.known() ? rows : unknown;
  return specs;
}

DataCheck::DataCheck(const Model& model, const NamedData& sample, bool has_targets) {
  const NamedArrays &x = sample.x, &y = sample.y, &sample_weight = sample.sample_weight;
  check_rows(x, y, sample_weight);
  const EagerScope apart;
  if (!model.built()) {
    const Trial builds(model, {{x[0].values.shape(), DType::float32}});
  }

  input_names_ = model.input_names();
  inputs_ = specs_of(model.inputs());
  require_array_count(x.size(), input_names_, "input", x[0].where);
  Specs given;
  for (size_t i = 0; i < x.size(); ++i) {
    located(x[i].where, [&] { check_shape(x[i], inputs_[i], input_names_[i]); });
    given.push_back({x[i].values.shape(), inputs_[i].dtype});
  }
  if (!has_targets) return;

  if (!y.empty() || takes_targets(compile_options_of(model)))
    require_array_count(y.size(), model.output_names(), "output", y.empty() ? Location() : y.front().where);
  if (!sample_weight.empty() && sample_weight.size() != y.size() && (sample_weight.size() > 1 || y.empty())) {
    refuse_at(sample_weight[0].where, "'sample_weight' needs one array, or one for each of the {} targets; got {}.",
              y.size(), sample_weight.size());
  }
  targets_ = targets_of(model, given, sample);
}

Data DataCheck::operator()(const NamedData& arrays) const {
  const NamedArrays &x = arrays.x, &y = arrays.y;
  // A pass over the targets alone has no inputs.
  if (!x.empty()) require_array_count(x.size(), input_names_, "input", x[0].where);
  require(y.size() == targets_.size(), "a batch has {} arrays of targets, but the first row had {}.", y.size(),
          targets_.size());
  Data data;
  for (size_t i = 0; i < x.size(); ++i)
    data.x.push_back(located(x[i].where, [&] { return checked_input(x[i], inputs_[i], input_names_[i]); }));
  for (size_t i = 0; i < y.size(); ++i)
    data.y.push_back(located(y[i].where, [&] { return checked_target(y[i], targets_[i]); }));
  for (const NamedArray& array : arrays.sample_weight) data.sample_weight.push_back(checked_weights(array));
  return data;
}

}  // namespace lamina::detail
