#include "compiler/profile.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/whole_numbers.h"
#include "compiler/plan.h"
#include "compiler/plan_timer.h"
#include "compiler/shared_work_timer.h"

namespace lamina::detail {
namespace {

// No step is added to a timeline that has reached either limit. A trace stays at a few megabytes.
constexpr int64_t most_timeline_steps = 20;
constexpr size_t most_timeline_spans = 20000;

thread_local Profile* innermost_profile = nullptr;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

/// Equal tasks run in rounds, of which the last may not be full.
double speed_up(int64_t tasks, int64_t threads) {
  return static_cast<double>(tasks) / static_cast<double>(divide_up(tasks, threads));
}

}  // namespace

Times& Times::operator+=(const Times& other) {
  measured += other.measured;
  serial += other.serial;
  on_one_core += other.on_one_core;
  on_modelled_cores += other.on_modelled_cores;
  return *this;
}

Profile::Profile() : outer_(std::exchange(innermost_profile, this)) {}
Profile::~Profile() { innermost_profile = outer_; }

void Profile::begin_step() {
  if (steps_ == 1 && !std::exchange(is_warm_, true)) {
    steps_ = 0;
    seconds_ = 0;
    timeline_.clear();
    for (KernelProfile& kernel : kernels_) {
      kernel.calls = 0;
      kernel.times = {};
    }
  }
  extends_timeline_ = steps_ < most_timeline_steps && timeline_.size() < most_timeline_spans;
  // The timeline is reserved, so that it seldom grows between two kernels.
  if (extends_timeline_) timeline_.reserve(std::min(most_timeline_spans, most_timeline_steps * (kernels_.size() + 1)));
  step_start_ = now();
}

void Profile::end_step() {
  const double end = now();
  ++steps_;
  seconds_ += end - step_start_;
  if (extends_timeline_) timeline_.push_back({step_start_, end, whole_step});
}

size_t Profile::first_kernel_of(const Plan& plan) {
  const auto [entry, is_new] = first_kernels_.try_emplace(plan.serial, kernels_.size());
  if (is_new) {
    for (const Plan::Step& step : plan.steps) kernels_.push_back({step.op, step.origin, step.inputs, step.outputs});
  }
  return entry->second;
}

// A step inside a step belongs to the outer one, which has taken the profile.
ProfiledStep::ProfiledStep() : profile_(std::exchange(innermost_profile, nullptr)) {
  if (profile_ == nullptr) return;
  PlanTimer::waiting_profile = profile_;
  profile_->begin_step();
}

ProfiledStep::~ProfiledStep() {
  if (profile_ == nullptr) return;
  profile_->end_step();
  PlanTimer::waiting_profile = nullptr;
  innermost_profile = profile_;
}

PlanTimer::PlanTimer(const Plan& plan)
    : profile_(*waiting_profile), kernel_(profile_.first_kernel_of(plan)), start_(now()) {
  waiting_profile = nullptr;
  SharedWorkTimer::kernel_times = &shared_;
}

PlanTimer::~PlanTimer() {
  SharedWorkTimer::kernel_times = nullptr;
  waiting_profile = &profile_;
}

void PlanTimer::end_kernel() {
  const double end = now();
  Times times = Times::all_serial(end - start_ - shared_.measured);
  times += std::exchange(shared_, {});
  record(std::exchange(start_, end), end, times);
}

void PlanTimer::add_kernel(double seconds) {
  const double end = now();
  record(end - seconds, end, Times::all_serial(seconds));
}

void PlanTimer::record(double start, double end, const Times& times) {
  KernelProfile& kernel = profile_.kernels_[kernel_];
  ++kernel.calls;
  kernel.times += times;
  if (profile_.extends_timeline_) profile_.timeline_.push_back({start, end, kernel_});
  ++kernel_;
}

void SharedWorkTimer::start(int64_t tasks, int64_t useful_threads, int running_threads) {
  times_ = std::exchange(kernel_times, nullptr);
  speed_up_here_ = speed_up(tasks, running_threads);
  modelled_speed_up_ = speed_up(tasks, std::min<int64_t>(useful_threads, modelled_cores));
  start_ = now();
}

void SharedWorkTimer::stop() {
  const double measured = now() - start_, on_one_core = measured * speed_up_here_;
  *times_ += {.measured = measured, .on_one_core = on_one_core, .on_modelled_cores = on_one_core / modelled_speed_up_};
  kernel_times = times_;
}

}  // namespace lamina::detail
