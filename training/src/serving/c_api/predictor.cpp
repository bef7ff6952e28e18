// The C API's predictors.

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/configs.h>
#include <lamina/training/sources.h>

#include <algorithm>

#include "data/model_data.h"
#include "serving/c_api/model.h"

using namespace lamina;
using namespace lamina::detail;

struct lamina_predictor {  // NOLINT(readability-identifier-naming)
  Model model;
  Predictor predictor;
  Specs input_specs;
  std::vector<std::string> input_names;
  CTensors output_views;
  /// An input that has not been set is undefined.
  Tensors inputs = Tensors(input_specs.size());
  /// There are none unless the last run succeeded.
  Tensors outputs = {};
  CTexts labels = CTexts();
};

namespace {

struct CPredictorOptions {
  LAMINA_OPTIONS((std::vector<Shape>, input_shapes, {}), (bool, stateful, false),
                 (std::optional<int64_t>, capacity, {}, positive), (bool, last_step_only, false))
};

Predictor shared_predictor(const lamina_model& model, const CPredictorOptions& options) {
  const std::lock_guard lock(model.mutex);
  const PredictorOptions all = {options.input_shapes, options.stateful, options.capacity, options.last_step_only};
  return model.predictors.try_emplace(io::to_json(write_options(options)), model.model, all).first->second.new_stream();
}

/// Refuses a shape that these bytes do not fill.
Spec filled_spec(int32_t dtype, std::span<const int64_t> lengths, size_t bytes) {
  require(dtype >= LAMINA_FLOAT32 && dtype <= LAMINA_BFLOAT16, "there is no dtype {}.", dtype);
  Spec spec = {{}, static_cast<DType>(dtype)};
  size_t needed = size_of(spec.dtype);
  for (const int64_t length : lengths) {
    require(length >= 0, "each length of the shape must be given, got {}.", length);
    spec.shape.emplace_back(length);
    if (__builtin_mul_overflow(needed, length, &needed)) refuse("the shape has too many values.");
  }
  require(needed == bytes, "{} takes {} bytes, got {}.", spec, needed, bytes);
  return spec;
}

}  // namespace

lamina_error* lamina_predictor_new(const lamina_model* model, const char* options, lamina_predictor** predictor) {
  return error_of([&] {
    lamina_predictor*& result = cleared(predictor, "predictor");
    const auto given = options_in<CPredictorOptions>(options, "lamina_predictor_new");
    const Predictor own = shared_predictor(*not_null(model, "model"), given);
    const Model& network = model->model;
    result = new lamina_predictor{network, own, own.inputs(), network.input_names(),
                                  CTensors(network.output_names(), own.outputs())};
  });
}

void lamina_predictor_free(lamina_predictor* predictor) { delete predictor; }

lamina_error* lamina_predictor_set_input(lamina_predictor* predictor, size_t input, int32_t dtype, const int64_t* shape,
                                         int32_t rank, const void* data, size_t bytes) {
  return error_of([&] {
    const Specs& specs = not_null(predictor, "predictor")->input_specs;
    require(input < specs.size(), "the model has no input {}. It has {}, which count from 0.", input, specs.size());
    // After a refusal, a run must not answer for the values before it.
    predictor->inputs[input] = {};
    const std::string& name = predictor->input_names[input];
    require(rank == specs[input].rank(), "the input '{}' has shape {}, got {} axes.", name, specs[input].shape, rank);
    const Spec spec = filled_spec(dtype, {not_null(shape, "shape"), static_cast<size_t>(rank)}, bytes);
    require(spec.dtype == specs[input].dtype && compatible(spec.shape, specs[input].shape),
            "the input '{}' takes {}, got {}.", name, specs[input], spec);
    predictor->inputs[input] = tensor_from_bytes(spec, not_null(data, "data"), bytes);
  });
}

lamina_error* lamina_predictor_set_request(lamina_predictor* predictor, const void* data, size_t bytes) {
  return error_of([&] {
    std::ranges::fill(not_null(predictor, "predictor")->inputs, Tensor());
    Tensors encoded = encode_inputs(predictor->model, {static_cast<const char*>(not_null(data, "data")), bytes});
    std::ranges::move(encoded, predictor->inputs.begin());
  });
}

lamina_error* lamina_predictor_run(lamina_predictor* predictor, const lamina_tensor** outputs, size_t* count) {
  return give_list(
      outputs, "outputs", count, [&]() -> auto& {
        not_null(predictor, "predictor")->outputs.clear();
        for (size_t i = 0; i < predictor->inputs.size(); ++i)
          require(predictor->inputs[i].defined(), "the input '{}' has not been set.", predictor->input_names[i]);
        predictor->outputs = predictor->predictor.predict(predictor->inputs);
        predictor->output_views.show(predictor->outputs);
        return predictor->output_views;
      });
}

lamina_error* lamina_predictor_labels(lamina_predictor* predictor, size_t output, const char* const** labels,
                                      size_t* count) {
  return give_list(
      labels, "labels", count, [&]() -> auto& {
        const Tensors& outputs = not_null(predictor, "predictor")->outputs;
        require(!outputs.empty(), "there are no labels before a run has succeeded.");
        require(output < outputs.size(), "the model has no output {}. It has {}, which count from 0.", output,
                outputs.size());
        require(predicts_classes(predictor->model, output),
                "labels need an output of classes, and this one has numbers.");
        return predictor->labels = CTexts(labels_of(predictor->model, outputs[output], output));
      });
}

lamina_error* lamina_predictor_reset(lamina_predictor* predictor) {
  return error_of([&] { not_null(predictor, "predictor")->predictor.reset_state(); });
}
