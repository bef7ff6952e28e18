#include "loops.h"

#include <lamina/graph/detail/profile.h>

#include <algorithm>
#include <cmath>

#include "progress_display.h"

namespace lamina {
namespace detail {
namespace {

constexpr auto divergence_advice = "Look for NaN in the data, or lower the learning rate.";

Logs test_batches(Steps& steps, Batches& batches, const Callbacks& callbacks, Progress& progress) {
  progress.step = 0;
  progress.steps = batches.count();
  progress.logs = [] { return Logs(); };
  notify(callbacks, &Callback::on_test_begin, progress);
  steps.reset_logs();
  progress.logs = [&steps] { return steps.logs(Phase::test); };
  for (int64_t index = 0; index < batches.count(); ++index) {
    notify(callbacks, &Callback::on_test_batch_begin, progress);
    steps.run(Phase::test, batches.get(index));
    progress.step = index + 1;
    notify(callbacks, &Callback::on_test_batch_end, progress);
  }
  Logs logs = steps.logs(Phase::test);
  notify(callbacks, &Callback::on_test_end, progress);
  return logs;
}

struct FitData {
  Data train;
  std::optional<Data> validation;
};

FitData prepared(Steps& steps, const Data& given, const FitOptions& options) {
  FitData data = {steps.checked(given, ""), {}};
  if (options.validation_data) {
    if (options.validation_split != 0) warn("'validation_split' is not used, because there is 'validation_data'.");
    data.validation = steps.checked(*options.validation_data, "the validation ");
  } else if (options.validation_split != 0) {
    Advice advice;
    const SplitData split = split_off_last(data.train, options.validation_split, steps.losses(), advice);
    data = {split.train, split.validation};
    for (const std::string& message : advice) warn(message);
  }
  data.train = with_class_weights(data.train, options.class_weight, steps.losses());
  return data;
}

class Fit {
 public:
  Fit(Steps& steps, const FitData& data, const FitOptions& options)
      : steps_(steps),
        options_(options),
        batches_(steps.batches(Phase::train, data.train, options.batch_size)),
        callbacks_(options.callbacks) {
    require(options.epochs >= 0, "'epochs' must be at least 0, got {}.", options.epochs);
    require(options.initial_epoch >= 0, "'initial_epoch' must be at least 0, got {}.", options.initial_epoch);
    require_callbacks(callbacks_);
    if (data.validation) validation_.emplace(steps.batches(Phase::test, *data.validation, options.batch_size));
    if (options.steps_per_epoch) check_steps_per_epoch(*options.steps_per_epoch);
    if (options.verbose) callbacks_.push_back(std::make_shared<ProgressDisplay>());
  }

  History run() {
    FitPlan plan = plan_of(steps_, validation_.has_value());
    for (const std::shared_ptr<Callback>& callback : callbacks_) callback->prepare(plan);
    const int64_t shuffle_seed = next_random_seed();
    History history;
    progress_ = {.epoch = options_.initial_epoch,
                 .epochs = options_.epochs,
                 .steps = batches_of(options_.initial_epoch).count,
                 .logs = [] { return Logs(); },
                 .trainee = &steps_.trainee()};
    announce(&Callback::on_train_begin);
    try {
      for (int epoch = options_.initial_epoch; epoch < options_.epochs && !progress_.stop_training; ++epoch) {
        progress_.epoch = epoch;
        train_epoch(shuffle_seed);
        history.push_back(end_epoch());
      }
      if (!history.empty()) finalize_weights();
    } catch (const DivergenceError& error) {
      if (plan.throws_on_divergence) throw;
      warn(error.what());
    }
    announce(&Callback::on_train_end);
    return history;
  }

 private:
  void announce(Hook hook) { notify(callbacks_, hook, progress_); }

  EpochBatches batches_of(int epoch) const { return {epoch, batches_.count(), options_.steps_per_epoch}; }

  void check_steps_per_epoch(int steps) const {
    require(steps > 0, "'steps_per_epoch' must be more than 0, got {}.", steps);
    const int64_t left_over = batches_.count() % steps;
    if (left_over == 0 || options_.epochs <= batches_.count() / steps) return;
    warn(format_text(
        "'steps_per_epoch' is {}, but the data has {} batches, so an epoch that reaches its end has only {}.", steps,
        batches_.count(), left_over));
  }

  void train_epoch(int64_t shuffle_seed) {
    const EpochBatches part = batches_of(progress_.epoch);
    progress_.step = 0;
    progress_.steps = part.count;
    progress_.logs = [] { return Logs(); };
    announce(&Callback::on_epoch_begin);
    steps_.reset_logs();
    progress_.logs = [this] { return steps_.logs(Phase::train); };
    const auto start = std::chrono::steady_clock::now();
    if (options_.shuffle) batches_.shuffle(shuffle_seed, part.pass);
    do {
      announce(&Callback::on_train_batch_begin);
      train_step(part.first + progress_.step++);
      announce(&Callback::on_train_batch_end);
    } while (progress_.step < progress_.steps && !progress_.stop_training);
    progress_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    require_finite_weights();
  }

  void train_step(int64_t batch) {
    const ProfiledStep profiled;
    steps_.run(Phase::train, batches_.get(batch));
    require_finite_losses();
  }

  Logs end_epoch() {
    Logs logs = steps_.logs(Phase::train);
    if (validation_) {
      for (const auto& [name, value] : validate()) logs.emplace_back("val_" + name, value);
    }
    progress_.logs = [logs] { return logs; };
    announce(&Callback::on_epoch_end);
    return progress_.logs();
  }

  void finalize_weights() const {
    const Trainee& trainee = steps_.trainee();
    for (const Optimizer& optimizer : trainee.optimizers()) optimizer.finalize_variable_values(trainee.weights());
  }

  Logs validate() {
    Progress progress = progress_;
    Logs logs = test_batches(steps_, *validation_, callbacks_, progress);
    progress_.stop_training = progress.stop_training;
    return logs;
  }

  void require_finite_losses() const {
    const std::optional<std::string> loss = steps_.diverged_loss();
    if (!loss) return;
    throw DivergenceError(format_text("the {} became {} at step {} of epoch {}. {}", *loss,
                                      std::isnan(steps_.logs(Phase::train)[*loss]) ? "NaN" : "infinite", progress_.step,
                                      progress_.epoch + 1, divergence_advice));
  }

  // A loss is computed before its step's update, so the last update of an epoch could spoil a checkpoint unseen.
  void require_finite_weights() const {
    if (const std::optional<std::string> weight = diverged_weight(steps_.trainee())) {
      throw DivergenceError(format_text("the weight '{}' is no longer finite after step {} of epoch {}. {}", *weight,
                                        progress_.step, progress_.epoch + 1, divergence_advice));
    }
  }

  Steps& steps_;
  const FitOptions& options_;
  Batches batches_;
  std::optional<Batches> validation_;
  Callbacks callbacks_;
  Progress progress_;
};

}  // namespace

std::optional<std::string> diverged_weight(const Trainee& trainee) {
  for (const Variable& weight : trainee.weights()) {
    if (weight.trainable() && ops::sum(weight * 0).item<double>() != 0) return weight.name();
  }
  return {};
}

void notify(const Callbacks& callbacks, Hook hook, Progress& progress) {
  for (const std::shared_ptr<Callback>& callback : callbacks) ((*callback).*hook)(progress);
}

void require_callbacks(const Callbacks& callbacks) {
  for (size_t i = 0; i < callbacks.size(); ++i) require(callbacks[i] != nullptr, "callbacks[{}] is null.", i);
}

History fit(Steps& steps, const Data& data, const FitOptions& options) {
  return Fit(steps, prepared(steps, data, options), options).run();
}

Logs evaluate(Steps& steps, const Data& data, const EvaluateOptions& options) {
  require_callbacks(options.callbacks);
  Batches batches = steps.batches(Phase::test, steps.checked(data, ""), options.batch_size);
  Progress progress = {.logs = {}, .trainee = &steps.trainee()};
  return test_batches(steps, batches, options.callbacks, progress);
}

}  // namespace detail

double Logs::operator[](const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [known, value] : *this) {
    if (known == name) return value;
    names.push_back(known);
  }
  refuse("the logs have no '{}'. There are: {}.", name, names);
}

}  // namespace lamina
