#include "fit/loops.h"

#include <lamina/graph/detail/profile.h>
#include <lamina/graph/detail/team.h>

#include <algorithm>
#include <cmath>

#include "callbacks/hooks.h"
#include "data/provenance.h"
#include "fit/array_split.h"
#include "fit/class_weights.h"
#include "fit/progress_display.h"
#include "fit/run_start.h"
#include "model/model_state.h"
#include "report/run_report.h"
#include "run/run_folder.h"

namespace lamina::detail {
namespace {

constexpr auto divergence_advice = "Look for NaN in the data, or lower the learning rate.";

/// `more` are further sections.
void require_same_trainee_on_all_ranks(const Steps& steps, const Config& more = {}) {
  if (!is_data_parallel()) return;
  Config settings = Config::map();
  try {
    settings = steps.settings();
  } catch (const InputError&) {
    // Of a model that cannot be saved, only the variables are compared.
  }
  for (const std::string& key : more.keys()) settings.set(key, more.at(key));
  require_same_settings_on_all_ranks(settings);
}

void run_step(Steps& steps, Phase phase, Batches& batches, int64_t index) {
  const Data& batch = batches.get(index);
  const ReplicaScope replica(batches.replication_of(index), batches.share_of(index));
  steps.run(phase, batch);
}

Logs test_batches(Steps& steps, Batches& batches, const Callbacks& callbacks, Progress& progress,
                  const std::function<void()>& before_batch = {}) {
  progress.step = 0;
  progress.steps = batches.count();
  progress.logs = [] { return Logs(); };
  notify(callbacks, &Callback::on_test_begin, progress);
  steps.reset_logs();
  progress.logs = [&steps] { return steps.logs(Phase::test); };
  batches.start({});
  for (int64_t index = 0; index < batches.count(); ++index) {
    if (before_batch) before_batch();
    notify(callbacks, &Callback::on_test_batch_begin, progress);
    run_step(steps, Phase::test, batches, index);
    progress.step = index + 1;
    notify(callbacks, &Callback::on_test_batch_end, progress);
  }
  Logs logs = steps.logs(Phase::test);
  notify(callbacks, &Callback::on_test_end, progress);
  return logs;
}

FitData prepared(Steps& steps, const Dataset& given, const FitOptions& options) {
  const RunStart start(options.output, options.resume);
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

/// The names of the files that the data comes from.
std::vector<std::string> sources_of(const FitData& data) {
  std::vector<std::string> sources;
  for (const Dataset& dataset : {data.train, data.validation.value_or(data.train)}) {
    const NamedData names = dataset.state().names.value_or(NamedData());
    for (const NamedArrays* arrays : {&names.x, &names.y, &names.sample_weight}) {
      for (const NamedArray& array : *arrays) {
        if (std::ranges::count(sources, array.name) == 0) sources.push_back(array.name);
      }
    }
  }
  return sources;
}

class Fit {
 public:
  Fit(Steps& steps, const FitData& data, const FitOptions& options, const RunOptions& run)
      : steps_(steps),
        data_(data),
        options_(options),
        run_(run),
        batches_(steps.batches(Phase::train, data.train, options.batch_size)),
        callbacks_(options.callbacks) {
    require(options.epochs >= 0, "'epochs' must be at least 0, got {}.", options.epochs);
    require(options.initial_epoch >= 0, "'initial_epoch' must be at least 0, got {}.", options.initial_epoch);
    require(!options.output.empty() || (!options.resume && options.checkpoint_every.steps == 0),
            "'resume' and 'checkpoint_every' need an 'output': the run folder.");
    require_callbacks(callbacks_);
    require_same_trainee_on_all_ranks(steps, run.settings);
    require_same_on_all_ranks(Config::map({{"epochs", options.epochs},
                                           {"initial_epoch", options.initial_epoch},
                                           {"steps_per_epoch", write_value(options.steps_per_epoch)},
                                           {"shuffle", shuffles()},
                                           {"the number of callbacks", callbacks_.size()},
                                           {"validation", data.validation.has_value()},
                                           {"having an output", !options.output.empty()},
                                           {"checkpoint_every", options.checkpoint_every.config()}}));
    if (data.validation)
      validation_.emplace(
          steps.batches(Phase::test, *data.validation, data.train.state().batch_size.value_or(options.batch_size)));
    if (options.steps_per_epoch) check_steps_per_epoch(*options.steps_per_epoch);
    if (options.verbose && !is_follower())
      callbacks_.push_back(std::make_shared<ProgressDisplay>(stderr, run.has_rounds));
  }

  History run() {
    FitPlan plan = plan_of(steps_, validation_.has_value());
    if (!options_.output.empty()) plan.files = RunFolder::files_in(options_.output);
    for (const std::shared_ptr<Callback>& callback : callbacks_) {
      if (takes_part(*callback)) callback->prepare(plan);
    }
    require_inputs_kept(plan, callbacks_, sources_of(data_));
    position_ = {.epoch = options_.initial_epoch,
                 .shuffle_seed = std::stoll(from_first_replica(std::to_string(next_random_seed())))};
    if (!options_.output.empty()) open_folder();
    if (!position_.finished) train(plan);
    History history;
    for (const EpochRecord& record : history_) history.push_back(record.logs);
    return history;
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// What a resumed run must share with the first one.
  Config settings() const {
    Config settings = steps_.settings();
    settings.set("data", Config::map({{"train", identity_of(data_.train)},
                                      {"validation", data_.validation ? identity_of(*data_.validation) : Config()}}));
    settings.set("fit", Config::map({{"batch_size", batches_.batch_size()},
                                     {"shuffle", shuffles()},
                                     {"steps_per_epoch", write_value(options_.steps_per_epoch)},
                                     {"initial_epoch", options_.initial_epoch}}));
    for (const std::string& key : run_.settings.keys()) settings.set(key, run_.settings.at(key));
    return settings;
  }

  void open_folder() {
    folder_ = std::make_unique<RunFolder>(steps_, options_, run_, is_follower() ? Config() : settings());
    position_ = folder_->resume(sources_of(data_)).value_or(position_);
    if (folder_->defaults() == 1) batches_.keep_own_statistics();
    history_ = folder_->history();
    steps_at_saving_ = position_.steps_done;
  }

  void train(const FitPlan& plan) {
    progress_ = {.epoch = position_.epoch,
                 .epochs = options_.epochs,
                 .step = position_.step,
                 .steps = batches_of(position_.epoch).count,
                 .logs = [] { return Logs(); },
                 .stop_training = position_.stopped,
                 .trainee = &steps_.trainee()};
    announce(&Callback::on_train_begin);
    agree_on_stopping();
    if (folder_) folder_->begin(position(), plan);
    try {
      while (position_.step > 0 || (position_.epoch < options_.epochs && !progress_.stop_training)) {
        train_epoch();
        end_epoch();
      }
    } catch (const DivergenceError& error) {
      if (folder_) folder_->fail(error);
      // Whatever TerminateOnNaN says: a run that has diverged has failed, and has no final model.
      if (folder_ || plan.throws_on_divergence) throw;
      warn(error.what());
      return announce(&Callback::on_train_end);
    }
    if (!folder_) return end_training();
    // More epochs go on from before the weights are averaged or restored.
    Checkpoint last = folder_->capture(position());
    const Variables weights = steps_.trainee().weights();
    const Tensors last_weights(weights.begin(), weights.end());
    end_training();
    folder_->finish(std::move(last), last_weights);
  }

  void end_training() {
    if (!history_.empty()) {
      // A run that was resumed at its end has seen no epoch.
      const EpochRecord& last = history_.back();
      progress_.epoch = last.epoch;
      progress_.logs = [logs = last.logs] { return logs; };
      finalize_weights();
    }
    announce(&Callback::on_train_end);
  }

  const Position& position() {
    position_.stopped = progress_.stop_training;
    return position_;
  }

  bool shuffles() const { return is_shuffled(data_.train, options_.shuffle); }

  void announce(Hook hook) { notify(callbacks_, hook, progress_); }

  /// A callback may decide by the clock, or by what only its own rank knows.
  void agree_on_stopping() {
    if (!options_.callbacks.empty()) progress_.stop_training = on_any_replica(progress_.stop_training ? 1 : 0) != 0;
  }

  EpochBatches batches_of(int epoch) const { return {epoch, batches_.count(), options_.steps_per_epoch}; }

  void check_steps_per_epoch(int steps) const {
    require(steps > 0, "'steps_per_epoch' must be more than 0, got {}.", steps);
    const int64_t left_over = batches_.count() % steps;
    if (left_over == 0 || options_.epochs <= batches_.count() / steps) return;
    warn(format_text(
        "'steps_per_epoch' is {}, but the data has {} batches, so an epoch that reaches its end has only {}.", steps,
        batches_.count(), left_over));
  }

  void train_epoch() {
    const EpochBatches part = batches_of(position_.epoch);
    progress_.epoch = position_.epoch;
    progress_.step = position_.step;
    progress_.steps = part.count;
    if (position_.step == 0) {
      progress_.logs = [] { return Logs(); };
      announce(&Callback::on_epoch_begin);
      steps_.reset_logs();
    }
    progress_.logs = [this, is_alone = !is_data_parallel()] {
      // Ranks must stop at the same step, but not all of them ask for logs.
      if (is_alone) stop_at(losses_.settle());
      return steps_.logs(Phase::train);
    };
    start_ = Clock::now();
    batches_.start({position_.shuffle_seed, part.pass, shuffles(), part.first + part.count});
    const auto has_steps_left = [&] {
      return position_.step == 0 || (position_.step < part.count && !progress_.stop_training);
    };
    while (has_steps_left()) {
      announce(&Callback::on_train_batch_begin);
      progress_.step = ++position_.step;
      ++position_.steps_done;
      train_step(part.first + position_.step - 1);
      announce(&Callback::on_train_batch_end);
      agree_on_stopping();
      if (folder_ && has_steps_left()) save_within_epoch();
    }
    stop_at(losses_.settle());
    batches_.settle();
    count_seconds();
    progress_.seconds = position_.seconds;
    require_finite_weights();
  }

  void count_seconds() { position_.seconds += std::chrono::duration<double>(Clock::now() - start_).count(); }

  bool has_made_steps_for_saving() const {
    const int every = options_.checkpoint_every.steps;
    return every > 0 && position_.steps_done / every > steps_at_saving_ / every;
  }

  void save() {
    steps_at_saving_ = position_.steps_done;
    folder_->save(folder_->capture(position()));
  }

  void save_within_epoch() {
    const bool is_interrupted = folder_->is_interrupted();
    if (!is_interrupted && !has_made_steps_for_saving()) return;
    stop_at(losses_.settle());
    count_seconds();
    if (is_interrupted) {
      require_finite_weights();
      folder_->interrupt(folder_->capture(position()));
    }
    // The step's loss came before its update, which may have spoiled the weights. The next loss will tell.
    if (!diverged_weight(steps_.trainee())) save();
    start_ = Clock::now();
  }

  void train_step(int64_t batch) {
    const ProfiledStep profiled;
    run_step(steps_, Phase::train, batches_, batch);
    steps_.show_losses(losses_);
    stop_at(losses_.end_step(progress_.step));
  }

  void end_epoch() {
    Logs logs = steps_.logs(Phase::train);
    if (validation_) {
      for (const auto& [name, value] : validate()) logs.emplace_back("val_" + name, value);
    }
    progress_.logs = [logs] { return logs; };
    announce(&Callback::on_epoch_end);
    agree_on_stopping();
    history_.push_back({position_.epoch++, progress_.logs(), std::exchange(position_.seconds, 0)});
    position_.step = 0;
    if (!folder_) return;
    folder_->record(history_.back());
    if (options_.checkpoint_every.steps == 0 || has_made_steps_for_saving()) save();
    folder_->save_history();
    if (folder_->is_interrupted()) folder_->interrupt(folder_->capture(position()));
  }

  void finalize_weights() const {
    const Trainee& trainee = steps_.trainee();
    for (const Optimizer& optimizer : trainee.optimizers()) optimizer.finalize_variable_values(trainee.weights());
  }

  Logs validate() {
    Progress progress = progress_;
    // Validation changes the metrics, so a signal during it saves the run as it was before.
    std::optional<Checkpoint> before = folder_ ? std::optional(folder_->capture(position())) : std::nullopt;
    Logs logs = test_batches(steps_, *validation_, callbacks_, progress, [&] {
      if (before && folder_->is_interrupted()) folder_->interrupt(std::move(*before));
    });
    progress_.stop_training = progress.stop_training;
    return logs;
  }

  std::string step_text(int64_t step) const {
    if (run_.has_rounds) return format_text("round {}", progress_.epoch + 1);
    return format_text("step {} of epoch {}", step, progress_.epoch + 1);
  }

  void stop_at(const std::optional<LossWatch::Divergence>& found) const {
    if (!found) return;
    throw DivergenceError(format_text("the {} became {} at {}. {}", found->loss,
                                      std::isnan(found->value) ? "NaN" : "infinite", step_text(found->step),
                                      divergence_advice));
  }

  // A loss is computed before its step's update, so the last update of an epoch could spoil a checkpoint unseen.
  void require_finite_weights() const {
    if (const std::optional<std::string> weight = diverged_weight(steps_.trainee())) {
      throw DivergenceError(format_text("the weight '{}' is no longer finite after {}. {}", *weight,
                                        step_text(progress_.step), divergence_advice));
    }
  }

  Steps& steps_;
  const FitData& data_;
  const FitOptions& options_;
  const RunOptions& run_;
  Batches batches_;
  std::optional<Batches> validation_;
  Callbacks callbacks_;
  LossWatch losses_;
  Progress progress_;
  Position position_;
  EpochRecords history_;
  /// Of the time that `position_.seconds` does not have yet.
  Clock::time_point start_;
  int64_t steps_at_saving_ = 0;
  std::unique_ptr<RunFolder> folder_;
};

}  // namespace

void require_fitting(const Dataset& data, int batch_size, const Tensors& sample_weight) {
  require(sample_weight.empty(), "a Dataset has its own 'sample_weight', so the options cannot have one.");
  const int own = data.state().batch_size.value_or(batch_size);
  require(batch_size == own || batch_size == BatchOptions().batch_size,
          "'batch_size' is {}, but the Dataset has batches of {}.", batch_size, own);
}

History fit(Steps& steps, const Dataset& data, const FitOptions& options) {
  History history;
  in_parallel([&] {
    const FitData checked = prepared(steps, data, options);
    RunOptions run;
    if (const Model* model = steps.trainee().as_model(); model != nullptr && !options.output.empty())
      run.on_end = report_writer(*model, checked, options);
    history = fit_checked(steps, checked, options, run);
  });
  return history;
}

History fit_checked(Steps& steps, const FitData& data, const FitOptions& options, const RunOptions& run) {
  History history;
  in_parallel([&] { history = Fit(steps, data, options, run).run(); });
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
  Progress progress = {.logs = {}, .trainee = &steps.trainee()};
  return test_batches(steps, batches, options.callbacks, progress);
}

}  // namespace lamina::detail
