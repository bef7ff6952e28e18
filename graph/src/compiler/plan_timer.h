#pragma once

#include "compiler/profile.h"

namespace lamina::detail {

/// Times the kernels of one run of a plan. The plans that they run themselves are not timed apart.
class PlanTimer {
 public:
  static bool is_wanted() { return waiting_profile != nullptr; }

  explicit PlanTimer(const Plan& plan);
  ~PlanTimer();
  PlanTimer(const PlanTimer&) = delete;
  PlanTimer& operator=(const PlanTimer&) = delete;

  /// One kernel's end is the next one's start, which halves the readings of the clock.
  void end_kernel();
  /// For a kernel that has just ended, and that an accelerator has timed.
  void add_kernel(double seconds);

 private:
  friend class ProfiledStep;

  void record(double start, double end, const Times& times);

  /// Set in a profiled step, outside its plans.
  static inline thread_local Profile* waiting_profile = nullptr;

  Profile& profile_;
  size_t kernel_;
  double start_;
  Times shared_;
};

}  // namespace lamina::detail
