// The registry of callbacks, and the built-in ones that need no file of their own.

#include <lamina/graph/internal/base.h>
#include <lamina/training/built_in_callbacks.h>

namespace lamina {
namespace {

using CallbackPtr = std::shared_ptr<Callback>;

class TerminateOnNaNBody final : public Callback {
 public:
  explicit TerminateOnNaNBody(bool raises_error) : raises_error_(raises_error) {}
  void prepare(FitPlan& plan) override { plan.throws_on_divergence = raises_error_; }

 private:
  bool raises_error_;
};

/// A config holds no function, so there the schedule is one of the optimizers', counted in epochs.
struct SchedulerArguments {
  LAMINA_OPTIONS(  //
      (LearningRate, schedule, {}, "The learning rate for each epoch; the schedule's steps are epochs here."),
      (int, verbose, 0, "Above 0, prints each rate that it sets."))
};

CallbackPtr scheduler_from(const Config& arguments) {
  const auto options = read_options<SchedulerArguments>(arguments, "LearningRateScheduler");
  if (!options.schedule.schedule) {
    refuse("LearningRateScheduler needs a 'schedule', whose steps are epochs here. There are: {}.",
           schedule_registry().names());
  }
  const auto rate = [schedule = *options.schedule.schedule](int epoch, double) {
    return schedule(tensor(epoch)).item<double>();
  };
  return LearningRateScheduler({rate, options.verbose});
}

void add_built_ins(Registry<CallbackPtr>& registry) {
  using detail::add_class;
  add_class<CSVLogger, CSVLoggerOptions>(registry, "CSVLogger");
  add_class<EarlyStopping, EarlyStoppingOptions>(registry, "EarlyStopping");
  registry.add("LearningRateScheduler", scheduler_from, [] {
    detail::ArgumentList arguments = detail::arguments_of<SchedulerArguments>();
    arguments.at(0) = {.name = "schedule",
                       .description = arguments.at(0).description,
                       .type = &typeid(LearningRateSchedule),
                       .is_required = true};
    return arguments;
  });
  add_class<ModelCheckpoint, ModelCheckpointOptions>(registry, "ModelCheckpoint");
  add_class<ReduceLROnPlateau, ReduceLROnPlateauOptions>(registry, "ReduceLROnPlateau");
  add_class<TensorBoard, TensorBoardOptions>(registry, "TensorBoard");
  add_class<TerminateOnNaN, TerminateOnNaNOptions>(registry, "TerminateOnNaN");
}

}  // namespace

Registry<CallbackPtr>& callback_registry() {
  static Registry<CallbackPtr> registry("callback", add_built_ins);
  return registry;
}

TerminateOnNaN::TerminateOnNaN(const TerminateOnNaNOptions& options)
    : shared_ptr(std::make_shared<TerminateOnNaNBody>(options.raise_error)) {}

}  // namespace lamina
