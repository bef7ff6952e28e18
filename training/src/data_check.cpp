#include "data_check.h"

#include <lamina/graph/detail/storage.h>
#include <lamina/graph/detail/trace.h>

#include <cmath>

#include "model_state.h"

namespace lamina::detail {
namespace {

Spec of_any_batch(Spec spec) {
  spec.shape[0] = unknown;
  return spec;
}

void check_rows_of(const NamedArray& array, const NamedArray& first) {
  require(array.values.defined(), "{} is a Tensor without a value.", array.name);
  const Shape& shape = array.values.shape();
  require(array.values.concrete(), "{} is symbolic; it must have values.", array.name);
  require(shape.rank() > 0 && shape[0] != 0, "{} has no rows: its shape is {}.", array.name, shape);
  require(shape[0] == first.values.shape()[0], "{} has {} rows, but {} has {}.", array.name, shape[0], first.name,
          first.values.shape()[0]);
}

/// Refuses the first value that is no whole number from `low` to `high`, as `complaint`.
void require_whole_numbers(const NamedArray& array, double low, double high, const std::string& complaint,
                           std::optional<int> also_allowed = {}) {
  const int64_t count = array.values.shape().elements();
  with_element_type(array.values.dtype(), [&]<class Element>(Element) {
    const std::span<const Element> values = array.values.values<Element>();
    for (int64_t i = 0; i < count; ++i) {
      const auto value = static_cast<double>(values[i]);
      if ((value >= low && value <= high && value == std::trunc(value)) || value == also_allowed) continue;
      refuse("row {} of {} holds {}, {}", i / (count / array.values.shape()[0]), array.name, values[i], complaint);
    }
  });
}

Tensor checked_input(const NamedArray& array, const Tensor& input, const std::string& input_name) {
  Shape shape = of_any_batch(array.values.spec()).shape;
  if (shape.rank() + 1 == input.rank() && input.shape().back() == 1) shape.push_back(1);
  require(compatible(shape, input.shape()), "{} has shape {}, but the model's input '{}' takes {}.", array.name,
          array.values.shape(), input_name, input.shape());
  if (!is_floating(input.dtype()) && array.values.dtype() != input.dtype()) {
    const double limit = input.dtype() == DType::int64 ? 0x1p63 : (input.dtype() == DType::int32 ? INT32_MAX : 1);
    require_whole_numbers(array, input.dtype() == DType::boolean ? 0 : -limit - 1, limit,
                          format_text("but the model's input '{}' takes {}.", input_name, input.dtype()));
  }
  return converted(array.values, input.dtype());
}

/// A trace that is never run, in which losses and metrics refuse what does not fit them.
class Trial {
 public:
  /// The inputs may fix lengths that the model leaves open.
  Trial(const Model& model, const Tensors& x) {
    Tensors inputs;
    for (const Tensor& array : x) {
      Spec spec = of_any_batch(array.spec());
      if (model.built() && model.inputs()[inputs.size()].shape()[0].known())
        spec.shape[0] = model.inputs()[inputs.size()].shape()[0];
      inputs.push_back(trace_.add_input(spec));
    }
    predictions_ = model(inputs, {}, {});
  }

  const Spec& prediction(size_t index) const { return predictions_[index].spec(); }

  /// Blames `array`, which is the targets or the weights.
  void score(size_t index, const Objective::Output& output, const Spec& targets, const NamedArray& array,
             bool is_weights) {
    try {
      const Tensor y_true = trace_.add_input(of_any_batch(targets)), &y_pred = predictions_[index];
      const Tensor weights = is_weights ? trace_.add_input(of_any_batch({array.values.shape()})) : Tensor();
      if (output.loss) (*output.loss)(y_true, y_pred, weights);
      for (const Metric& metric : output.metrics) metric.update_state(y_true, y_pred);
      for (const Metric& metric : output.weighted_metrics) metric.update_state(y_true, y_pred, weights);
    } catch (Error& error) {
      error.add_context(format_text("{} does not fit the output '{}': ", array.name, output.name));
      error.locate(array.where);
      throw;
    }
  }

 private:
  Trace trace_;
  Tensors predictions_;
};

void check_labels(const NamedArray& array, const Spec& prediction, const Objective::Output& output) {
  if (!output.loss) return;
  const Loss::Traits& traits = output.loss->traits();
  if (!traits.class_axis) return;
  const int64_t classes = prediction.shape[prediction.shape.axis(*traits.class_axis)];
  require_whole_numbers(
      array, 0, static_cast<double>(classes - 1),
      format_text("but the {} classes of the output '{}' are 0 to {}.", classes, output.name, classes - 1),
      traits.ignore_class);
}

/// The type that the steps take each output's targets in.
std::vector<DType> check_targets(const Model& model, const Tensors& x, const Location& where, const NamedArrays& y,
                                 const NamedArrays& sample_weight) {
  const std::vector<Objective::Output>& outputs = steps_of(model).objective.outputs();
  std::optional<Trial> holder;
  Trial& trial = *located(where, [&] { return &holder.emplace(model, x); });
  std::vector<DType> dtypes;
  for (size_t i = 0; i < y.size(); ++i) {
    const std::optional<Loss>& loss = outputs[i].loss;
    dtypes.push_back(loss && loss->traits().class_axis ? DType::int32 : trial.prediction(i).dtype);
    const Spec targets = {y[i].values.shape(), dtypes[i]};
    trial.score(i, outputs[i], targets, y[i], false);
    if (!sample_weight.empty())
      trial.score(i, outputs[i], targets, sample_weight[sample_weight.size() > 1 ? i : 0], true);
    located(y[i].where, [&] { check_labels(y[i], trial.prediction(i), outputs[i]); });
  }
  return dtypes;
}

Tensor checked_weights(const NamedArray& array) {
  Tensor weights = converted(array.values, DType::float32);
  const std::span<const float> values = weights.values<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (std::isfinite(values[i])) continue;
    refuse_at(array.where, "row {} of {} holds {}, which is no weight.", i / (std::ssize(values) / weights.shape()[0]),
              array.name, values[i]);
  }
  return weights;
}

}  // namespace

NamedArrays named(const Tensors& arrays, const std::string& name) {
  NamedArrays result;
  for (const Tensor& array : arrays)
    result.push_back({array, arrays.size() == 1 ? name : format_text("{}[{}]", name, result.size())});
  return result;
}

void require_array_count(size_t count, const std::vector<std::string>& names, const char* what, const Location& where) {
  if (count != names.size())
    refuse_at(where, "the model needs an array for each of its {}s ({}), got {}.", what, names, count);
}

void check_rows(const NamedArrays& x, const NamedArrays& y, const NamedArrays& sample_weight) {
  require(!x.empty(), "there is no input data.");
  for (const NamedArrays* arrays : {&x, &y, &sample_weight}) {
    for (const NamedArray& array : *arrays) located(array.where, [&] { check_rows_of(array, x[0]); });
  }
}

Data checked_data(const Model& model, const NamedArrays& x, const std::optional<NamedArrays>& y,
                  const NamedArrays& sample_weight) {
  check_rows(x, y.value_or(NamedArrays()), sample_weight);
  const EagerScope apart;
  if (!model.built()) {
    const Trial builds(model, {converted(x[0].values, DType::float32)});
  }

  Data data;
  const std::vector<std::string> input_names = model.input_names();
  require_array_count(x.size(), input_names, "input", x[0].where);
  for (size_t i = 0; i < x.size(); ++i) {
    data.x.push_back(located(x[i].where, [&] { return checked_input(x[i], model.inputs()[i], input_names[i]); }));
  }
  if (!y) return data;

  if (!y->empty() || takes_targets(compile_options_of(model)))
    require_array_count(y->size(), model.output_names(), "output", y->empty() ? Location() : y->front().where);
  if (!sample_weight.empty() && sample_weight.size() != y->size() && (sample_weight.size() > 1 || y->empty())) {
    refuse_at(sample_weight[0].where, "'sample_weight' needs one array, or one for each of the {} targets; got {}.",
              y->size(), sample_weight.size());
  }
  const std::vector<DType> dtypes = check_targets(model, data.x, x[0].where, *y, sample_weight);
  for (size_t i = 0; i < y->size(); ++i) data.y.push_back(converted((*y)[i].values, dtypes[i]));
  for (const NamedArray& array : sample_weight) data.sample_weight.push_back(checked_weights(array));
  return data;
}

}  // namespace lamina::detail
