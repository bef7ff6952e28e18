#include <lamina/graph/device.h>
#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/hub.h>
#include <lamina/io/internal/keras.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/quantization.h>
#include <lamina/training/job.h>

#include <algorithm>

#include "core/checks/dataset_check.h"
#include "core/checks/run_start.h"
#include "core/datasets/batches.h"
#include "core/fit/array_split.h"
#include "core/fit/hooks.h"
#include "core/fit/plan.h"
#include "core/model/model_state.h"
#include "data/next_tokens.h"
#include "data/shared_reading.h"
#include "data/source_opening.h"
#include "jobs/chosen_file.h"
#include "jobs/data_section.h"
#include "jobs/federated_section.h"
#include "jobs/model_section.h"
#include "jobs/moved_targets.h"
#include "pretrained/published_model.h"
#include "report/run_report.h"
#include "run/fit.h"
#include "run/folder/run_folder.h"
#include "run/model_steps.h"
#include "run/saving/adapters.h"
#include "run/saving/saving.h"

namespace lamina {
namespace {

/// The callbacks of a run in `folder`, each checked against the plan. Neither they nor the run may write an input.
Callbacks callbacks_of(const Config& list, const std::string& folder, const std::vector<std::string>& inputs,
                       FitPlan& plan) {
  Callbacks callbacks;
  plan.files = detail::RunFolder::files_in(folder);
  for (const Config& entry : list.is_null() ? std::vector<Config>() : list.one_or_more()) {
    const std::shared_ptr<Callback>& callback = callbacks.emplace_back(callback_registry().make(entry));
    located(entry.where(), [&] {
      require(callback != nullptr, "the factory of the callback '{}' made none.", entry.class_name());
      callback->set_folder(folder);
      if (detail::takes_part(*callback)) callback->prepare(plan);
    });
  }
  detail::require_inputs_kept(plan, callbacks, inputs);
  return callbacks;
}

/// Calls a job's `on_progress`, until that asks to stop.
class ProgressReporter final : public Callback, public detail::Onlooker {
 public:
  explicit ProgressReporter(std::function<bool(const Progress&)> on_progress) : on_progress_(std::move(on_progress)) {}

  void on_train_batch_end(Progress& progress) override {
    if (progress.step < progress.steps && !progress.stop_training) on_epoch_end(progress);
  }
  void on_epoch_end(Progress& progress) override { should_stop_ = should_stop_ || !on_progress_(progress); }
  bool should_stop() const { return should_stop_; }

 private:
  std::function<bool(const Progress&)> on_progress_;
  bool should_stop_ = false;
};

/// The most working memory of the steps on the first and on the last batch.
size_t planned_bytes(const Model& model, const Dataset& data, int batch_size) {
  detail::Batches batches(data, batch_size, model.inputs(), detail::current_ranks());
  batches.allow_sparse_input();
  size_t bytes = 0;
  for (const int64_t index : {int64_t{0}, batches.count() - 1})
    bytes = std::max(bytes, detail::prepare_step(detail::train_step_of(model), batches, index));
  return bytes;
}

/// The first step would find this out, but only after the run folder is made.
void require_step_memory(size_t bytes) {
  if (current_device() != "cpu" && current_device() != "reference") return;
  try {
    detail::allocate_buffer(bytes);
  } catch (const InputError&) {
    refuse("there is not enough memory for a step's plan of {} MiB. Lower fit.batch_size, or make the model smaller.",
           bytes >> 20);
  }
}

detail::ResumedSources sources_of_run(const std::string& output, bool resumes) {
  return detail::ResumedSources([=] { return detail::RunFolder::checkpoint_to_resume(output, resumes); });
}

/// The rates are the usual ones for new weights, for all weights of a trained model, and for adapters.
Optimizer optimizer_for_language(const Model& model) {
  const bool is_trained = detail::is_language_model(model);
  const double rate = !is_trained ? 1e-3 : (detail::adapter_settings_of(model).is_null() ? 5e-5 : 5e-4);
  return Adam({.learning_rate = rate, .global_clipnorm = 1});
}

/// The config's layers for 64 tokens, if its input takes any number of them and they can be built for that one.
std::optional<Model> model_of_fixed_length(Config config) {
  const Config& input = detail::part_of(detail::part_of(config, "model"), "input");
  if (detail::part_of(input, "shape") != write_value(Shape{unknown})) return {};
  config.find("model")->find("input")->set("shape", write_value(Shape{64}));
  std::optional<Model> model;
  try {
    detail::model_of(config, [&](const Model& made) { model = made; });
  } catch (const InputError&) {
    return model;
  }
  return model;
}

/// That a text has no 'target' says more than a plea for a loss or for a known length would.
Model model_that_suits(const detail::JobData& training) {
  const Config config = training.completed_for_training();
  bool is_made = false;
  const auto check = [&](const Model& made) {
    is_made = true;
    if (made.built() && training.is_for_language_model(made)) detail::require_token_scores(made);
  };
  try {
    return detail::model_of(config, check);
  } catch (const InputError&) {
    if (is_made) throw;
    if (const std::optional<Model> fixed = model_of_fixed_length(config))
      located(config.at("model").where(), [&] { check(*fixed); });
    throw;
  }
}

Model model_of_run(const detail::JobData& training) {
  const detail::FirstDefaults first(training.has_first_defaults());
  Model model = model_that_suits(training);
  if (!training.is_for_language_model(model) || model.model_state().compile_failure) return model;
  CompileOptions options = model.model_state().compiled.value_or(CompileOptions());
  if (options.optimizer) return model;
  options.optimizer = optimizer_for_language(model);
  model.compile(options);
  return model;
}

detail::FitSection fit_section_of(const Config& config, bool is_for_language_model) {
  const Config& fit = detail::part_of(config, "fit");
  auto settings = read_options<detail::FitSection>(fit, "fit");
  // A window of text takes the memory of hundreds of rows.
  if (is_for_language_model && detail::part_of(fit, "batch_size").is_null()) settings.batch_size = 8;
  return settings;
}

/// The config that has only this `data.train`.
Config config_with_only(const Source& train, const JobOptions& options) {
  require(!options.output.empty(), "a Job without a config file needs an 'output'.");
  detail::check_source(train);
  const Config all = write_options(train), defaults = write_options(Source());
  Config section = Config::map();
  for (const std::string& key : all.keys()) {
    if (all.at(key) != defaults.at(key)) section.set(key, all.at(key));
  }
  Config config = Config::map({{"data", Config::map({{"train", section}})}});
  for (const std::string& assignment : options.overrides) io::apply_override(config, assignment);
  detail::check_sections(config);
  return config;
}

/// A model that was quantized for serving still says that its layers train.
void advise_on_int8(const Model& model, detail::Advice& advice) {
  for (const detail::LayerVariables& each : detail::variables_by_path(model)) {
    const Layer& layer = each.layer;
    if (detail::quantization_of(layer) == detail::Quantization::none || !layer.trainable() ||
        detail::adapter_of(layer) != nullptr)
      continue;
    return advice.push_back(format_text(
        "the int8 kernels, such as that of '{}', do not train; only the weights in floats do. Add `lora`, or start "
        "from the model in floats.",
        layer.name()));
  }
}

}  // namespace

Job::Job(const std::string& config_path, const JobOptions& options)
    : Job([&] {
        const Config given = detail::read_config(config_path, options.overrides);
        const std::string output = detail::output_of(given, config_path, options);
        // The config and the data both depend on the checkpoint, which is read once for the two.
        std::optional<Config> first_attachments = detail::RunFolder::first_attachments_in(output, options.resume);
        Config config = first_attachments ? detail::with_first_defaults(given, config_path, options) : given;
        const detail::ResumedSources sources = sources_of_run(output, options.resume);
        // The ranks of a federated run each have data of their own.
        std::optional<detail::SharedReading> shared;
        if (const Config* federated = config.find("federated"); federated == nullptr || federated->is_null())
          shared.emplace(config);
        if (detail::needs_choice(config)) return Job(config, output, options, nullptr);
        if (options.resume) config = detail::with_stretched_schedule(std::move(config), output);
        return Job(config, output, options, nullptr, detail::JobData(config, nullptr, std::move(first_attachments)));
      }()) {
  for (const std::string& message : advice_) warn(message);
}

Job::Job(const Source& train, const JobOptions& options)
    : Job([&] {
        const Config config = config_with_only(train, options);
        const detail::SharedReading shared(config);
        return Job(config, options.output, options, nullptr);
      }()) {
  for (const std::string& message : advice_) warn(message);
}

Job::Job(const Config& config, const std::string& output, const JobOptions& options, const detail::Fold* fold)
    : Job([&] {
        const detail::ResumedSources sources = sources_of_run(output, options.resume);
        const auto chosen = detail::choose_config(config, fold, options.resume ? output : "");
        Config whole = chosen ? chosen->config : config;
        if (options.resume) whole = detail::with_stretched_schedule(std::move(whole), output);
        Job job(whole, output, options, fold,
                detail::JobData(whole, fold, detail::RunFolder::first_attachments_in(output, options.resume)));
        job.chosen_ = chosen;
        return job;
      }()) {}

Job::Job(const Config& config, std::string output, const JobOptions& options, const detail::Fold* fold,
         const detail::JobData& training)
    : model_(model_of_run(training)),
      on_progress_(options.on_progress),
      output_(std::move(output)),
      config_(config),
      defaults_(training.has_first_defaults() ? 1 : 2) {
  const detail::FitSection settings = fit_section_of(config, training.is_for_language_model(model_));
  fit_ = {.batch_size = settings.batch_size,
          .epochs = settings.epochs,
          .verbose = options.verbose,
          .shuffle = settings.shuffle,
          .steps_per_epoch = settings.steps_per_epoch,
          .output = output_,
          .checkpoint_every = settings.checkpoint_every,
          .resume = options.resume,
          .cache_frozen = settings.cache_frozen};
  sync_batch_norm_ = settings.sync_batch_norm;
  const detail::BatchNormSync sync(sync_batch_norm_);
  const Config* seed = config.find("seed");
  settings_ = Config::map({{"seed", seed != nullptr ? *seed : Config()}, {"callbacks", settings.callbacks}});
  if (!model_.model_state().compile_failure && !model_.compiled())
    detail::required_section(config, "compile", "a config whose model has no compile settings");
  const Config* compile = config.find("compile");
  const Location& compile_place = (compile != nullptr ? *compile : config.at("model")).where();
  located(compile_place, [&] { model_.optimizer(); });
  advise_on_int8(model_, advice_);

  const detail::FirstDefaults first(training.has_first_defaults());
  const detail::RunStart start(detail::RunFolder::resumes_from_checkpoint(output_, options.resume));
  const std::optional federated = detail::FederatedSection::of(config, fold != nullptr);
  const bool lists_clients = federated && federated->lists_clients();
  std::optional<detail::Alone> alone;
  if (federated) alone.emplace();
  const detail::DataReader reader = {config, model_, settings, federated.has_value(), advice_};
  if (lists_clients) {
    fit_.class_weight = settings.class_weight;
    federation_ = federated->of_listed_clients(
        model_, [&](const Config& client) { return detail::load_section(model_, client, "its data", advice_); }, fit_);
    advice_ = detail::advice_of_all_ranks(advice_);
    fit_.validation_data = reader.validation();
  } else {
    PreparedData data = reader.all(training, fold);
    data_ = std::move(data.train);
    fit_.validation_data = std::move(data.validation);
  }

  located(config.at("model").where(), [&] {
    if (!lists_clients) {
      reader.require_batches(data_);
      adapt_layers(model_, data_);
      if (federated) federation_ = federated->of_dealt_rows(model_, data_, fit_);
    }
    step_bytes_ = federated ? federation_->step_bytes() : planned_bytes(model_, data_, fit_.batch_size);
    require_step_memory(step_bytes_);
    if (detail::RunStart::is_new_run()) detail::require_unmoved_targets(model_);
    // A model that cannot be saved must not be trained first.
    detail::check_savable(model_);
  });
  if (reader.has_only_clients()) return;
  const std::unique_ptr<detail::Steps> steps = detail::steps_for(model_);
  FitPlan plan = detail::plan_of(*steps, fit_.validation_data.has_value());
  fit_.callbacks = callbacks_of(settings.callbacks, output_, detail::files_read_by(config), plan);
}

void Job::check_output() const {
  detail::RunFolder::check(output_, fit_.resume);
  if (chosen_ && !detail::is_follower()) detail::check_chosen_file(*chosen_, output_, fit_.resume);
}

std::string Job::choice() const { return chosen_ ? chosen_->parts.at("summary").as_text() : ""; }

int64_t Job::training_rows() const { return federation_ != nullptr ? federation_->rows() : data_.rows(); }
int Job::clients() const { return federation_ != nullptr ? federation_->clients() : 0; }

History Job::train() const {
  detail::RunOptions run = {.settings = settings_, .resume_option = "--resume", .defaults = defaults_};
  if (chosen_) {
    check_output();
    run.choice = chosen_->parts;
    run.on_begin = [&] { detail::write_chosen_file(*chosen_, output_); };
  }
  FitOptions fit = fit_;
  if (on_progress_) {
    const auto reporter = std::make_shared<ProgressReporter>(on_progress_);
    fit.callbacks.push_back(reporter);
    run.should_stop = [reporter] { return reporter->should_stop(); };
    run.resume_option = "the option `resume`";
  }
  if (federation_ != nullptr) return federation_->fit(fit.validation_data, fit, run, config_);
  const detail::BatchNormSync sync(sync_batch_norm_);
  // Only the first rank saves the model.
  if (!detail::is_follower()) detail::remember_trained_rows(model_, data_);
  const detail::FitData data = {data_, fit_.validation_data};
  const detail::ReportWriter report = detail::report_writer(model_, data, fit_, config_);
  run.conclude = report.conclude;
  run.on_end = report.write;
  return detail::fit_checked(*detail::steps_for(model_), data, fit, run);
}

Model open_model(const std::string& path) {
  if (io::is_model_file(path) || io::is_published_model(path)) return detail::read_model_or_architecture(path, true);
  // The YAML reader's complaint about such a file would only mislead.
  if (path.ends_with(".keras") || path.ends_with(".h5")) {
    std::error_code ignored;
    if (std::filesystem::exists(path, ignored)) return load_model(path);
  }
  const Config given = detail::read_config(path, {});
  const auto chosen = detail::choose_config(given, nullptr, "");
  const Config& config = chosen ? chosen->config : given;
  return detail::model_of(detail::JobData::is_needed_for_model(config) ? detail::JobData(config, nullptr).completed()
                                                                       : config);
}

Dataset load_data(const Model& model, const std::vector<std::string>& x, const std::vector<std::string>& y,
                  const std::vector<std::string>& sample_weight) {
  if (std::optional<Source> source = detail::source_named(model, x)) {
    std::error_code ignored;
    const bool names_masks = !source->images.empty() && y.size() == 1 && std::filesystem::is_directory(y[0], ignored);
    if (names_masks) source->masks = y[0];
    require(y.empty() || names_masks || source->images.empty(),
            "pictures get their classes from their subfolders, so `--y` can only be one folder of masks.");
    require((y.empty() || names_masks) && sample_weight.empty(),
            "a table or a folder has its own targets, so it takes no other arrays.");
    return load_examples(model, *source);
  }
  return detail::checked_dataset(model,
                                 detail::open_arrays(model, write_value(x), write_value(y), write_value(sample_weight)),
                                 {.has_targets = !y.empty() || !sample_weight.empty()});
}

}  // namespace lamina
