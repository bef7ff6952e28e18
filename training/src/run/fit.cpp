#include "run/fit.h"

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/distributed.h>

#include "core/checks/run_start.h"
#include "core/fit/array_split.h"
#include "core/fit/class_weights.h"
#include "core/fit/hooks.h"
#include "core/fit/loops.h"
#include "core/model/model_state.h"
#include "core/model/run_outcome.h"
#include "report/run_report.h"
#include "run/folder/run_folder.h"
#include "run/settings/difference.h"

namespace lamina::detail {
namespace {

Config with_sections(Config settings, const Config& more) {
  for (const std::string& key : more.keys()) settings.set(key, more.at(key));
  return settings;
}

/// `more` are further sections.
void require_same_trainee_on_all_ranks(const Steps& steps, const Config& more = {}) {
  if (!is_data_parallel()) return;
  Config settings = Config::map();
  try {
    settings = steps.settings();
  } catch (const InputError&) {
    // A model that cannot be saved has only its variables compared.
  }
  require_same_settings_on_all_ranks(with_sections(std::move(settings), more));
}

FitData prepared(Steps& steps, const Dataset& given, const FitOptions& options) {
  const RunStart start(RunFolder::resumes_from_checkpoint(options.output, options.resume));
  const Model* model = steps.trainee().as_model();
  const FirstDefaults first(RunFolder::defaults_of(options.output, options.resume) == 1);
  // Its metrics then read the outputs as they did when the run began.
  if (model != nullptr && FirstDefaults::apply()) model->compile(compile_options_of(*model));
  FitData data = {steps.checked(given, ""), {}};
  if (options.validation_data) {
    if (options.validation_split != 0) warn("'validation_split' is not used, because there is 'validation_data'.");
    data.validation = steps.checked(*options.validation_data, "the validation ");
  }
  if (!options.validation_data && options.validation_split != 0) {
    Advice advice;
    SplitRule rule = {.fraction = options.validation_split};
    if (model != nullptr) rule.trained = *provenance_of(*model).trained_rows();
    const SplitData split = split_for(data.train, rule, steps.losses(), advice);
    data = {split.train, split.validation};
    for (const std::string& message : advice) warn(message);
  }
  const ClassWeight weights =
      by_class_number(options.class_weight, model != nullptr ? class_names(*model) : std::vector<std::string>());
  data.train = with_class_weights(data.train, weights, steps.losses());
  // A loop of short fits on arrays would pay for the fingerprints each time, so only runs take them.
  if (model != nullptr && (!options.output.empty() || data.train.state().items != nullptr))
    remember_trained_rows(*model, data.train);
  return data;
}

}  // namespace

History fit(Steps& steps, const Dataset& data, const FitOptions& options) {
  History history;
  in_parallel([&] {
    const FitData checked = prepared(steps, data, options);
    RunOptions run;
    if (const Model* model = steps.trainee().as_model(); model != nullptr && !options.output.empty()) {
      const ReportWriter report = report_writer(*model, checked, options);
      run = {.conclude = report.conclude, .on_end = report.write};
    }
    history = fit_checked(steps, checked, options, run);
  });
  return history;
}

History fit_checked(Steps& steps, const FitData& data, const FitOptions& options, const RunOptions& run) {
  if (const Model* model = steps.trainee().as_model()) set_outcome(*model, {});
  FitHooks hooks = {run.has_rounds, [&] { require_same_trainee_on_all_ranks(steps, run.settings); }};
  if (!options.output.empty()) {
    hooks.files = RunFolder::files_in(options.output);
    hooks.open_recorder = [&](const std::function<Config()>& settings) {
      return std::make_unique<RunFolder>(steps, options, run, [&] { return with_sections(settings(), run.settings); });
    };
  }
  History history;
  in_parallel([&] { history = fit_loop(steps, data, options, hooks); });
  return history;
}

Logs evaluate(Steps& steps, const Dataset& data, const EvaluateOptions& options) {
  Logs logs;
  in_parallel([&] {
    require_callbacks(options.callbacks);
    logs = evaluate_checked(steps, steps.checked(data, ""), options);
  });
  return logs;
}

Logs evaluate_checked(Steps& steps, const Dataset& data, const EvaluateOptions& options) {
  Batches batches = steps.batches(Phase::test, data, options.batch_size);
  require_same_trainee_on_all_ranks(steps);
  return evaluate_loop(steps, batches, options.callbacks);
}

}  // namespace lamina::detail
