#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/io/internal/arrays.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/hub.h>
#include <lamina/io/internal/keras.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/internal/quantization.h>
#include <lamina/training/convert.h>
#include <lamina/training/job.h>

#include "core/model/compile_config.h"
#include "core/model/model_state.h"
#include "jobs/job_config.h"
#include "jobs/model_section.h"
#include "jobs/quantized_conversion.h"
#include "pretrained/way_back.h"
#include "report/as_written.h"
#include "run/saving/saving.h"

namespace lamina {
namespace {

void write_yaml(const Model& model, const std::string& path) {
  Config config = Config::map({{"model", detail::model_section(model)}});
  if (Config compile = detail::saved_compile_settings(model); !compile.is_null())
    config.set("compile", std::move(compile));
  const std::string text = to_yaml(config);
  try {
    parse_yaml(text, path);
  } catch (const InputError& error) {
    refuse_at({path}, "this model is too large for a config: {} Convert it to a .keras file.", error.cause());
  }
  located({path}, [&] { io::write_file(path, text); });
  if (const Config excluded = detail::decay_exclusions_of(model); !excluded.is_null())
    warn(format_text("{} lacks the optimizer's 'exclude_from_weight_decay'. Add it there, for {}.", path, excluded));
}

bool names_yaml(const std::string& path) { return path.ends_with(".yaml") || path.ends_with(".yml"); }

void require_replaceable(const std::string& from, const std::string& to, const std::string& weights, bool force) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(to, ignored) || std::filesystem::is_empty(to, ignored)) return;
  io::require_not_input(to, {from, weights});
  if (!force) refuse_at({to}, "this file exists. Give the output another name, or replace it with --force.");
  if (names_yaml(from) && !io::is_model_file(from))
    io::require_not_input(to, detail::files_read_by(detail::read_config(from, {})));
}

void convert_to_folder(const std::string& from, const std::string& to, const std::string& weights, bool force) {
  std::vector<std::string> inputs = {from, weights};
  if (names_yaml(from) && !io::is_model_file(from)) {
    for (const std::string& file : detail::files_read_by(detail::read_config(from, {}))) inputs.push_back(file);
  }
  for (const std::string& input : inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(input, to, ignored))
      refuse_at({to}, "this is also the folder to read, whose model would be lost. Give the output another name.");
  }
  io::check_published_folder(to, force);
  const Model model = open_model(from);
  if (!weights.empty()) model.load_weights(weights);
  located({from}, [&] { detail::write_published_model(model, to, force); });
}

void check_quantizing(const std::string& to, bool holds_int8, const ConvertOptions& options) {
  if (options.quantize.empty()) {
    if (!options.x.empty())
      refuse_at({"--x"}, "it compares the outputs before and after --quantize, which is missing.");
    return;
  }
  located({"--quantize"}, [&] { detail::quantization_named(options.quantize); });
  if (!holds_int8) refuse_at({to}, "a quantized model is written as .keras, .weights.h5 or .onnx.");
}

Model model_to_convert(const std::string& from, const std::string& weights, bool is_for_inference) {
  std::optional<detail::NarrowScope> in_16_bits;
  if (is_for_inference) in_16_bits.emplace();
  Model model = open_model(from);
  if (!weights.empty()) model.load_weights(weights);
  return model;
}

}  // namespace

Conversion convert(const std::string& from, const std::string& to, const std::string& weights,
                   const ConvertOptions& options) {
  const bool is_yaml = names_yaml(to);
  if (!is_yaml && !to.ends_with(".keras") && !to.ends_with(".onnx") && !to.ends_with(".weights.h5")) {
    if (io::names_a_folder(to)) {
      check_quantizing(to, false, options);
      convert_to_folder(from, to, weights, options.force);
      return {};
    }
    refuse_at({to},
              "the name must end with .keras, .onnx, .weights.h5 or .yaml, or with / for a folder, which says what to "
              "write.");
  }
  check_quantizing(to, !is_yaml, options);
  if (is_yaml && !weights.empty())
    refuse_at({to}, "a .yaml file holds no weights, so those of {} would be lost.", weights);
  require_replaceable(from, to, weights, options.force);

  const bool quantizes = !options.quantize.empty(), is_for_inference = quantizes || options.inference;
  const Model model = model_to_convert(from, weights, is_for_inference);
  Conversion done;
  if (quantizes) done = detail::quantize_and_compare(model, from, to, options);
  if (const auto& failure = model.model_state().compile_failure; failure && (is_yaml || to.ends_with(".keras")))
    warn(format_text("{} gets no compile settings. {}", to, failure->what()));
  located({from}, [&] {
    if (is_yaml) return write_yaml(model, to);
    if (is_for_inference && !to.ends_with(".onnx")) return detail::save_for_inference(model, to);
    return to.ends_with(".weights.h5") ? model.save_weights(to) : model.save(to);
  });
  if (quantizes) done.file_bytes = static_cast<int64_t>(std::filesystem::file_size(to));
  return done;
}

}  // namespace lamina
