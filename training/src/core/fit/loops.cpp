#include "core/fit/loops.h"

#include <lamina/graph/internal/compiler.h>
#include <lamina/graph/internal/distributed.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "core/fit/frozen_cache.h"
#include "core/fit/hooks.h"
#include "core/fit/plan.h"
#include "core/fit/progress_display.h"

namespace lamina::detail {
namespace {

constexpr auto divergence_advice = "Look for NaN in the data, or lower the learning rate.";

void run_step(Steps& steps, Phase phase, Batches& batches, int64_t index) {
  const Data& batch = batches.get(index);
  const ReplicaScope replica(batches.replication_of(index), batches.share_of(index));
  steps.run(phase, batch);
}

Logs test_batches(Steps& steps, Batches& batches, const Callbacks& callbacks, Progress& progress,
                  const std::function<void(int64_t index)>& run_batch, const std::function<void()>& before_batch = {}) {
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
    run_batch(index);
    progress.step = index + 1;
    notify(callbacks, &Callback::on_test_batch_end, progress);
  }
  Logs logs = steps.logs(Phase::test);
  notify(callbacks, &Callback::on_test_end, progress);
  return logs;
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
  Fit(Steps& steps, const FitData& data, const FitOptions& options, const FitHooks& hooks)
      : steps_(steps),
        data_(data),
        options_(options),
        hooks_(hooks),
        batches_(steps.batches(Phase::train, data.train, options.batch_size)),
        callbacks_(options.callbacks) {
    require(options.epochs >= 0, "'epochs' must be at least 0, got {}.", options.epochs);
    require(options.initial_epoch >= 0, "'initial_epoch' must be at least 0, got {}.", options.initial_epoch);
    require(!options.output.empty() || (!options.resume && options.checkpoint_every.steps == 0),
            "'resume' and 'checkpoint_every' need an 'output': the run folder.");
    require_callbacks(callbacks_);
    hooks.compare_trainees();
    require_same_on_all_ranks(Config::map({{"epochs", options.epochs},
                                           {"initial_epoch", options.initial_epoch},
                                           {"steps_per_epoch", write_value(options.steps_per_epoch)},
                                           {"shuffle", shuffles()},
                                           {"cache_frozen", options.cache_frozen},
                                           {"the number of callbacks", callbacks_.size()},
                                           {"validation", data.validation.has_value()},
                                           {"having an output", !options.output.empty()},
                                           {"checkpoint_every", options.checkpoint_every.config()}}));
    if (data.validation)
      validation_.emplace(
          steps.batches(Phase::test, *data.validation, data.train.state().batch_size.value_or(options.batch_size)));
    if (options.steps_per_epoch) check_steps_per_epoch(*options.steps_per_epoch);
    if (options.verbose && !is_follower())
      callbacks_.push_back(std::make_shared<ProgressDisplay>(stderr, hooks.has_rounds));
  }

  History run() {
    FitPlan plan = plan_of(steps_, validation_.has_value());
    plan.files = hooks_.files;
    for (const std::shared_ptr<Callback>& callback : callbacks_) {
      if (takes_part(*callback)) callback->prepare(plan);
    }
    require_inputs_kept(plan, callbacks_, sources_of(data_));
    position_ = {.epoch = options_.initial_epoch,
                 .shuffle_seed = std::stoll(from_first_replica(std::to_string(next_random_seed()))),
                 .caches_frozen = options_.cache_frozen};
    if (!options_.output.empty()) open_recorder();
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
    return settings;
  }

  void open_recorder() {
    recorder_ = hooks_.open_recorder([this] { return settings(); });
    if (std::optional<RunRecorder::Resumed> resumed = recorder_->resume(sources_of(data_))) {
      position_ = resumed->position;
      history_ = std::move(resumed->history);
    }
    if (recorder_->has_first_defaults()) batches_.keep_own_statistics();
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
    if (recorder_) recorder_->begin(position(), plan);
    const auto has_epochs_left = [&] {
      return position_.step > 0 || (position_.epoch < options_.epochs && !progress_.stop_training);
    };
    if (has_epochs_left()) fill_cache();
    try {
      while (has_epochs_left()) {
        train_epoch();
        end_epoch();
      }
    } catch (const DivergenceError& error) {
      if (recorder_) recorder_->fail(error);
      // Whatever TerminateOnNaN says: a run that has diverged has failed, and has no final model.
      if (recorder_ || plan.throws_on_divergence) throw;
      warn(error.what());
      return announce(&Callback::on_train_end);
    }
    if (!recorder_) return end_training();
    // Final weights, the files and the report then add nothing to the peak.
    release_working_memory();
    recorder_->finish(position(), [this] { end_training(); });
  }

  void fill_cache() {
    const Model* model = steps_.trainee().as_model();
    if (position_.caches_frozen && options_.cache_frozen && model != nullptr && !hooks_.has_rounds)
      cache_ = FrozenCache::plan(*model, batches_, validation_ ? &*validation_ : nullptr, options_.steps_per_epoch);
    position_.caches_frozen = cache_ != nullptr;
    if (cache_ == nullptr) return;
    ProgressDisplay display(stderr);
    const auto show = [&, rows = cache_->rows(), bytes = cache_->bytes()](int64_t rows_done) {
      if (options_.verbose && !is_follower()) display.on_caching(rows_done, rows, bytes);
    };
    cache_->fill([&](int64_t rows_done) {
      show(rows_done);
      if (recorder_ && recorder_->is_interrupted()) recorder_->interrupt(position());
    });
    show(cache_->rows());
  }

  /// Only a callback can change the frozen layers. This follows the hooks before each step and each checkpoint.
  void drop_stale_cache() {
    if (cache_ == nullptr || options_.callbacks.empty() || on_any_replica(cache_->is_current() ? 0 : 1) == 0) return;
    cache_.reset();
    position_.caches_frozen = false;
  }

  void step_on(Phase phase, Batches& batches, int64_t index) {
    drop_stale_cache();
    if (cache_ == nullptr || !cache_->run(phase, batches, index)) run_step(steps_, phase, batches, index);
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
    batches_.start({position_.shuffle_seed, part.pass, shuffles(), part.first + part.count, true});
    const auto has_steps_left = [&] {
      return position_.step == 0 || (position_.step < part.count && !progress_.stop_training);
    };
    while (has_steps_left()) {
      announce(&Callback::on_train_batch_begin);
      progress_.step = ++position_.step;
      ++position_.steps_done;
      train_step(part.first + position_.step - 1);
      announce(&Callback::on_train_batch_end);
      drop_stale_cache();
      agree_on_stopping();
      if (recorder_ && has_steps_left()) save_within_epoch();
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
    recorder_->save(position());
  }

  void save_within_epoch() {
    const bool is_interrupted = recorder_->is_interrupted();
    if (!is_interrupted && !has_made_steps_for_saving()) return;
    stop_at(losses_.settle());
    count_seconds();
    if (is_interrupted) {
      require_finite_weights();
      recorder_->interrupt(position());
    }
    // The step's loss came before its update, which may have spoiled the weights. The next loss will tell.
    if (!diverged_weight(steps_.trainee())) save();
    start_ = Clock::now();
  }

  void train_step(int64_t batch) {
    const ProfiledStep profiled;
    step_on(Phase::train, batches_, batch);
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
    drop_stale_cache();
    agree_on_stopping();
    history_.push_back({position_.epoch++, progress_.logs(), std::exchange(position_.seconds, 0)});
    position_.step = 0;
    if (!recorder_) return;
    const bool saves = options_.checkpoint_every.steps == 0 || has_made_steps_for_saving();
    if (saves) steps_at_saving_ = position_.steps_done;
    recorder_->end_epoch(history_.back(), position(), saves);
    if (recorder_->is_interrupted()) recorder_->interrupt(position());
  }

  void finalize_weights() const {
    const Trainee& trainee = steps_.trainee();
    for (const Optimizer& optimizer : trainee.optimizers()) optimizer.finalize_variable_values(trainee.weights());
  }

  Logs validate() {
    Progress progress = progress_;
    // Validation changes the metrics, so a signal during it saves the run as it was before.
    const auto run_batch = [&](int64_t index) { step_on(Phase::test, *validation_, index); };
    Logs logs = test_batches(steps_, *validation_, callbacks_, progress, run_batch,
                             recorder_ ? recorder_->interruption_point(position()) : nullptr);
    progress_.stop_training = progress.stop_training;
    return logs;
  }

  std::string step_text(int64_t step) const {
    if (hooks_.has_rounds) return format_text("round {}", progress_.epoch + 1);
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
  const FitHooks& hooks_;
  Batches batches_;
  std::optional<Batches> validation_;
  Callbacks callbacks_;
  LossWatch losses_;
  Progress progress_;
  Position position_;
  EpochRecords history_;
  /// The start of the time that `position_.seconds` does not have yet.
  Clock::time_point start_;
  int64_t steps_at_saving_ = 0;
  /// Null without an `output`.
  std::unique_ptr<RunRecorder> recorder_;
  /// Null unless the steps use it.
  std::unique_ptr<FrozenCache> cache_;
};

}  // namespace

History fit_loop(Steps& steps, const FitData& data, const FitOptions& options, const FitHooks& hooks) {
  return Fit(steps, data, options, hooks).run();
}

Logs evaluate_loop(Steps& steps, Batches& batches, const Callbacks& callbacks) {
  Progress progress = {.logs = {}, .trainee = &steps.trainee()};
  return test_batches(steps, batches, callbacks, progress,
                      [&](int64_t index) { run_step(steps, Phase::test, batches, index); });
}

}  // namespace lamina::detail
