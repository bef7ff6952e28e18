// The callbacks that set the learning rate. They act on all optimizers of a Trainer.

#include <algorithm>
#include <cmath>

#include "core/optimizers/state.h"
#include "run/callbacks/monitor.h"

namespace lamina {
namespace {

std::string log_name(size_t optimizer) {
  return optimizer == 0 ? "learning_rate" : format_text("learning_rate_{}", optimizer);
}

void prepare_rates(FitPlan& plan, const char* owner) {
  const std::vector<Optimizer> optimizers = plan.trainee->optimizers();
  require(!optimizers.empty(), "{} needs an optimizer. Pass it to track.", owner);
  for (size_t i = 0; i < optimizers.size(); ++i) {
    require(!optimizers[i].state().schedule,
            "{} cannot set a learning rate that follows a schedule. Give {} a number as its 'learning_rate'.", owner,
            optimizers[i].config().class_name());
    if (plan.find_log(log_name(i)) == nullptr) plan.logs.push_back({log_name(i)});
  }
}

void log_rates(Progress& progress) {
  const std::vector<Optimizer> optimizers = progress.trainee->optimizers();
  for (size_t i = 0; i < optimizers.size(); ++i) {
    // A callback before this one may have logged the epoch's rate, and set the next one.
    if (std::ranges::count(progress.logs(), log_name(i), &Logs::value_type::first) == 0)
      progress.set_log(log_name(i), optimizers[i].learning_rate().item<double>());
  }
}

class ReduceLROnPlateauBody final : public detail::Resumable {
 public:
  explicit ReduceLROnPlateauBody(const ReduceLROnPlateauOptions& options)
      : options_(options), monitor_("ReduceLROnPlateau", options.monitor, options.mode, options.min_delta) {
    check_options(options, "ReduceLROnPlateau");
  }

  void prepare(FitPlan& plan) override {
    monitor_.prepare(plan);
    prepare_rates(plan, "ReduceLROnPlateau");
  }

  void on_epoch_end(Progress& progress) override {
    log_rates(progress);
    if (cooldown_left_ > 0) --cooldown_left_;
    if (monitor_.improves(monitor_.value_in(progress))) {
      wait_ = 0;
    } else if (cooldown_left_ == 0 && ++wait_ >= options_.patience && reduce(progress)) {
      cooldown_left_ = options_.cooldown;
      wait_ = 0;
    }
  }

  CallbackState state() const override {
    return {Config::map({{"best", write_value(monitor_.best)}, {"wait", wait_}, {"cooldown_counter", cooldown_left_}})};
  }

 private:
  /// Whether any rate was above the least.
  bool reduce(const Progress& progress) const {
    bool reduced = false;
    for (const Optimizer& optimizer : progress.trainee->optimizers()) {
      const auto rate = optimizer.learning_rate().item<float>();
      if (rate <= static_cast<float>(options_.min_lr)) continue;
      const auto lower = static_cast<float>(std::max(rate * options_.factor, options_.min_lr));
      optimizer.learning_rate().assign(lower);
      detail::report(options_.verbose, progress, format_text("reducing the learning rate to {}", lower));
      reduced = true;
    }
    return reduced;
  }

  void start() override {
    monitor_.best.reset();
    wait_ = cooldown_left_ = 0;
  }

  void load(const CallbackState& state) override {
    read_value(state.values.at("best"), monitor_.best);
    read_value(state.values.at("wait"), wait_);
    read_value(state.values.at("cooldown_counter"), cooldown_left_);
  }

  ReduceLROnPlateauOptions options_;
  detail::Monitor monitor_;
  int wait_ = 0, cooldown_left_ = 0;
};

class LearningRateSchedulerBody final : public Callback {
 public:
  explicit LearningRateSchedulerBody(const LearningRateSchedulerOptions& options) : options_(options) {
    require(options.schedule != nullptr, "LearningRateScheduler needs the argument 'schedule'.");
  }

  void prepare(FitPlan& plan) override { prepare_rates(plan, "LearningRateScheduler"); }

  void on_epoch_begin(Progress& progress) override {
    for (const Optimizer& optimizer : progress.trainee->optimizers()) {
      const auto rate = static_cast<float>(options_.schedule(progress.epoch, optimizer.learning_rate().item<double>()));
      require(rate >= 0 && std::isfinite(rate),
              "LearningRateScheduler's 'schedule' must give a rate of at least 0, got {} for epoch {}.", rate,
              progress.epoch + 1);
      optimizer.learning_rate().assign(rate);
      detail::report(options_.verbose, progress, format_text("setting the learning rate to {}", rate));
    }
  }

  void on_epoch_end(Progress& progress) override { log_rates(progress); }

 private:
  LearningRateSchedulerOptions options_;
};

}  // namespace

ReduceLROnPlateau::ReduceLROnPlateau(const ReduceLROnPlateauOptions& options)
    : shared_ptr(std::make_shared<ReduceLROnPlateauBody>(options)) {}

LearningRateScheduler::LearningRateScheduler(const LearningRateSchedulerOptions& options)
    : shared_ptr(std::make_shared<LearningRateSchedulerBody>(options)) {}

}  // namespace lamina
