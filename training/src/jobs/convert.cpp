#include <lamina/io/detail/files.h>
#include <lamina/io/detail/model_file.h>
#include <lamina/io/yaml.h>
#include <lamina/training/convert.h>
#include <lamina/training/job.h>

#include "jobs/model_section.h"
#include "model/model_state.h"
#include "saving/saving.h"

namespace lamina {
namespace {

void write_yaml(const Model& model, const std::string& path) {
  Config config = Config::map({{"model", detail::model_section(model)}});
  if (Config compile = detail::saved_compile_settings(model); !compile.is_null())
    config.set("compile", std::move(compile));
  located({path}, [&] { io::write_file(path, to_yaml(config)); });
  if (const Config excluded = detail::decay_exclusions_of(model); !excluded.is_null())
    warn(format_text("{} lacks the optimizer's 'exclude_from_weight_decay'. Add it there, for {}.", path, excluded));
}

}  // namespace

void convert(const std::string& from, const std::string& to, const std::string& weights) {
  const bool is_yaml = to.ends_with(".yaml") || to.ends_with(".yml");
  if (!is_yaml && !to.ends_with(".keras") && !to.ends_with(".weights.h5"))
    refuse_at({to}, "the name must end with .keras, .weights.h5 or .yaml, which says what to write.");
  if (is_yaml && !weights.empty())
    refuse_at({to}, "a .yaml file holds no weights, so those of {} would be lost.", weights);
  for (const std::string& source : {from, weights}) {
    std::error_code ignored;
    if (std::filesystem::equivalent(source, to, ignored))
      refuse_at({to}, "this is also a file to read, and the result may hold less. Give it another name.");
  }

  const Model model = open_model(from);
  if (!weights.empty()) model.load_weights(weights);
  if (const auto& failure = model.model_state().compile_failure; failure && !to.ends_with(".weights.h5"))
    warn(format_text("{} gets no compile settings. {}", to, failure->what()));
  located({from}, [&] {
    if (is_yaml) return write_yaml(model, to);
    return to.ends_with(".keras") ? model.save(to) : model.save_weights(to);
  });
}

}  // namespace lamina
