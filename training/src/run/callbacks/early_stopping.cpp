#include <lamina/graph/internal/narrow_storage.h>

#include "core/base/restoration.h"
#include "core/fit/weight_restorer.h"
#include "run/callbacks/monitor.h"

namespace lamina {
namespace {

class EarlyStoppingBody final : public detail::Resumable, public detail::WeightRestorer {
 public:
  explicit EarlyStoppingBody(const EarlyStoppingOptions& options)
      : options_(options), monitor_("EarlyStopping", options.monitor, options.mode, options.min_delta) {
    check_options(options, "EarlyStopping");
  }

  void prepare(FitPlan& plan) override { monitor_.prepare(plan); }

  void on_epoch_end(Progress& progress) override {
    if (progress.epoch < options_.start_from_epoch) return;
    const double value = monitor_.value_in(progress);
    ++wait_;
    if (monitor_.improves(value)) {
      best_epoch_ = progress.epoch;
      if (options_.restore_best_weights) best_weights_ = detail::stored_values(progress.trainee->weights());
      if (monitor_.beats(value, options_.baseline)) wait_ = 0;
    } else if (wait_ >= options_.patience && progress.epoch > 0) {
      stopped_epoch_ = progress.epoch;
      progress.stop_training = true;
      detail::report(options_.verbose, progress, "stopping early");
    }
  }

  void on_train_end(Progress& progress) override {
    if (best_weights_.empty()) return;
    detail::report(options_.verbose, progress, format_text("restoring the weights of epoch {}", best_epoch_ + 1));
    detail::Restoration restoration;
    restoration.add(progress.trainee->weights(), best_weights_, "the model that EarlyStopping restores");
    restoration.commit();
  }

  std::optional<int> restored_epoch() const override {
    return best_weights_.empty() ? std::nullopt : std::optional(best_epoch_);
  }

  CallbackState state() const override {
    return {Config::map({{"best", write_value(monitor_.best)},
                         {"wait", wait_},
                         {"best_epoch", best_epoch_},
                         {"stopped_epoch", stopped_epoch_}}),
            best_weights_};
  }

 private:
  void start() override {
    monitor_.best.reset();
    wait_ = best_epoch_ = stopped_epoch_ = 0;
    best_weights_.clear();
  }

  void load(const CallbackState& state) override {
    read_value(state.values.at("best"), monitor_.best);
    read_value(state.values.at("wait"), wait_);
    read_value(state.values.at("best_epoch"), best_epoch_);
    read_value(state.values.at("stopped_epoch"), stopped_epoch_);
    best_weights_ = state.arrays;
  }

  EarlyStoppingOptions options_;
  detail::Monitor monitor_;
  int wait_ = 0, best_epoch_ = 0, stopped_epoch_ = 0;
  Tensors best_weights_;
};

}  // namespace

EarlyStopping::EarlyStopping(const EarlyStoppingOptions& options)
    : shared_ptr(std::make_shared<EarlyStoppingBody>(options)) {}

}  // namespace lamina
