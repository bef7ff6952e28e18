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
void require_whole_numbers(const NamedArray& array, double low, double high, const std::string& complaint) {
  const int64_t count = array.values.shape().elements();
  with_element_type(array.values.dtype(), [&]<class Element>(Element) {
    const std::span<const Element> values = array.values.values<Element>();
    for (int64_t i = 0; i < count; ++i) {
      const auto value = static_cast<double>(values[i]);
      if (value >= low && value <= high && value == std::trunc(value)) continue;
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

Tensor checked_target(const NamedArray& array, const Spec& prediction, const Objective::Output& output) {
  const bool takes_labels = output.loss && output.loss->traits().class_axis;
  const DType dtype = takes_labels ? DType::int32 : prediction.dtype;
  try {
    Trace trial;
    const Tensor y_true = trial.add_input(of_any_batch({array.values.shape(), dtype})),
                 y_pred = trial.add_input(prediction);
    if (output.loss) output.loss->values(y_true, y_pred);
    for (const Metric& metric : output.metrics) metric.update_state(y_true, y_pred);
  } catch (Error& error) {
    error.add_context(format_text("{} does not fit the output '{}': ", array.name, output.name));
    throw;
  }
  if (takes_labels) {
    const int64_t classes = prediction.shape[prediction.shape.axis(*output.loss->traits().class_axis)];
    require_whole_numbers(
        array, 0, static_cast<double>(classes - 1),
        format_text("but the {} classes of the output '{}' are 0 to {}.", classes, output.name, classes - 1));
  }
  return converted(array.values, dtype);
}

/// For these inputs, which may fix lengths that the model leaves open.
Specs prediction_specs(const Model& model, const Tensors& x) {
  Trace trial;
  Tensors inputs;
  for (const Tensor& array : x) inputs.push_back(trial.add_input(of_any_batch(array.spec())));
  return specs_of(model(inputs, {}, {}));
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

void check_rows(const NamedArrays& x, const NamedArrays& y) {
  require(!x.empty(), "there is no input data.");
  for (const NamedArrays* arrays : {&x, &y}) {
    for (const NamedArray& array : *arrays) located(array.where, [&] { check_rows_of(array, x[0]); });
  }
}

Data checked_data(const Model& model, const NamedArrays& x, const std::optional<NamedArrays>& y) {
  check_rows(x, y.value_or(NamedArrays()));
  const EagerScope apart;
  if (!model.built()) prediction_specs(model, {converted(x[0].values, DType::float32)});

  Data data;
  const std::vector<std::string> input_names = model.input_names();
  require_array_count(x.size(), input_names, "input", x[0].where);
  for (size_t i = 0; i < x.size(); ++i) {
    data.x.push_back(located(x[i].where, [&] { return checked_input(x[i], model.inputs()[i], input_names[i]); }));
  }
  if (!y) return data;

  const std::vector<Objective::Output>& outputs = steps_of(model).objective.outputs();
  require_array_count(y->size(), model.output_names(), "output", y->empty() ? Location() : y->front().where);
  const Specs predictions = located(x[0].where, [&] { return prediction_specs(model, data.x); });
  for (size_t i = 0; i < y->size(); ++i) {
    data.y.push_back(located((*y)[i].where, [&] { return checked_target((*y)[i], predictions[i], outputs[i]); }));
  }
  return data;
}

}  // namespace lamina::detail
