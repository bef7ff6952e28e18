// The C API's models: loading, training, saving and generating.

#include "serving/c_api/model.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/training/job.h>
#include <lamina/training/sources.h>

#include <cstring>

#include "core/base/layer_classes.h"
#include "run/saving/inference.h"
#include "run/saving/saving.h"

namespace lamina::detail {
namespace {

static_assert(LAMINA_BOOL == static_cast<int>(DType::boolean) && LAMINA_BFLOAT16 == static_cast<int>(DType::bfloat16));

struct CTrainOptions {
  LAMINA_OPTIONS((std::vector<std::string>, overrides, {}), (bool, resume, false), (bool, verbose, false))
};

struct CGenerateOptions {
  LAMINA_OPTIONS((int, max_tokens, GenerateOptions().max_tokens), (double, temperature, GenerateOptions().temperature),
                 (int, top_k, GenerateOptions().top_k), (double, top_p, GenerateOptions().top_p),
                 (std::optional<int64_t>, seed, {}))
};

bool goes_on(lamina_progress_callback on_progress, const Progress& progress, void* user) {
  const Logs logs = progress.logs();
  std::vector<const char*> names;
  std::vector<double> values;
  for (const auto& [name, value] : logs) {
    names.push_back(name.c_str());
    values.push_back(value);
  }
  return on_progress(progress.epoch, progress.epochs, progress.step, progress.steps, names.data(), values.data(),
                     logs.size(), user) == 0;
}

Generator generator_of(const lamina_model& model) {
  const std::lock_guard lock(model.mutex);
  return model.generator ? *model.generator : model.generator.emplace(model.model);
}

/// A token may stand for U+0000, which would end a text in C.
std::string without_zeros(std::string text) {
  std::erase(text, '\0');
  return text;
}

}  // namespace

CTensors::CTensors(std::vector<std::string> names, const Specs& specs)
    : names_(std::move(names)), shapes_(specs.size()), views_(specs.size()) {
  for (size_t i = 0; i < specs.size(); ++i) describe(i, specs[i]);
}

void CTensors::describe(size_t index, const Spec& spec) {
  Ints& shape = shapes_[index];
  shape.clear();
  for (const Dim length : spec.shape) shape.push_back(length.known() ? length.code() : -1);
  views_[index] = {names_.at(index).c_str(), static_cast<int32_t>(spec.dtype), spec.rank(), shape.data(), nullptr, 0};
}

void CTensors::show(const Tensors& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    describe(i, values[i].spec());
    views_[i].data = bytes_of(values[i]);
    views_[i].bytes = values[i].spec().bytes();
  }
}

}  // namespace lamina::detail

using namespace lamina;
using namespace lamina::detail;

lamina_model::lamina_model(const Model& given)
    : model(given),
      inputs(given.input_names(), specs_of(given.inputs())),
      outputs(given.output_names(), specs_of(given.outputs())),
      class_names(lamina::class_names(given)) {}

// Labels depend on the loss, and a saved copy must not lose it, so the compile settings are read too.
lamina_error* lamina_model_load(const char* path, lamina_model** model) {
  return error_of([&] {
    lamina_model*& result = cleared(model, "model");
    result = new lamina_model(read_for_inference(not_null(path, "path"), true));
  });
}

lamina_error* lamina_model_load_bytes(const void* data, size_t bytes, lamina_model** model) {
  return error_of([&] {
    lamina_model*& result = cleared(model, "model");
    const std::span file(static_cast<const std::byte*>(not_null(data, "data")), bytes);
    const std::string origin = "the model's bytes";
    result = new lamina_model(model_from(io::read_model_bytes(file, origin, registered_layer_class), origin, true));
  });
}

lamina_error* lamina_model_save(const lamina_model* model, const char* path) {
  return error_of([&] {
    const std::lock_guard lock(not_null(model, "model")->mutex);
    const std::string name = not_null(path, "path");
    if (name.ends_with(".weights.h5")) return model->model.save_weights(name);
    if (!name.ends_with(".keras") && !name.ends_with(".onnx"))
      refuse_at({name}, "the name must end with .keras, .weights.h5 or .onnx, which says what to write.");
    model->model.save(name);
  });
}

void lamina_model_free(lamina_model* model) { delete model; }

lamina_error* lamina_model_inputs(const lamina_model* model, const lamina_tensor** inputs, size_t* count) {
  return give_list(
      inputs, "inputs", count, [&]() -> auto& { return not_null(model, "model")->inputs; });
}

lamina_error* lamina_model_outputs(const lamina_model* model, const lamina_tensor** outputs, size_t* count) {
  return give_list(
      outputs, "outputs", count, [&]() -> auto& { return not_null(model, "model")->outputs; });
}

lamina_error* lamina_model_class_names(const lamina_model* model, const char* const** names, size_t* count) {
  return give_list(
      names, "names", count, [&]() -> auto& { return not_null(model, "model")->class_names; });
}

lamina_error* lamina_train(const char* config_path, const char* output, const char* options,
                           lamina_progress_callback on_progress, void* user, lamina_model** model) {
  return error_of([&] {
    lamina_model*& result = cleared(model, "model");
    const auto given = options_in<CTrainOptions>(options, "lamina_train");
    JobOptions job_options = {given.overrides, not_null(output, "output"), given.verbose, given.resume};
    // It is set even without a callback, since the signals are the host's own.
    job_options.on_progress = [&](const Progress& progress) {
      return on_progress == nullptr || goes_on(on_progress, progress, user);
    };
    const Job job(not_null(config_path, "config_path"), job_options);
    job.train();
    result = new lamina_model(job.model());
  });
}

lamina_error* lamina_generate(const lamina_model* model, const char* prompt, const char* options,
                              lamina_text_callback on_text, void* user, char** text) {
  return error_of([&] {
    char*& result = cleared(text, "text");
    const std::string_view start = not_null(prompt, "prompt");
    const auto given = options_in<CGenerateOptions>(options, "lamina_generate");
    GenerateOptions all = {given.max_tokens, given.temperature, given.top_k, given.top_p, given.seed};
    all.on_text = [&](std::string_view piece) {
      return on_text == nullptr || on_text(without_zeros(std::string(piece)).c_str(), user) == 0;
    };
    const std::string whole = without_zeros(generator_of(*not_null(model, "model")).generate(start, all));
    result = new char[whole.size() + 1];
    std::memcpy(result, whole.c_str(), whole.size() + 1);
  });
}

void lamina_text_free(char* text) { delete[] text; }
