#pragma once

// Timing the kernels of planned programs.

#include <unordered_map>

#include "../ir/graph.h"

namespace lamina::detail {

struct Plan;

/// The size of the machine for which `Times` has a model.
inline constexpr int modelled_cores = 64;

/// A kernel's time in seconds, as measured and as modelled for other core counts. The model takes all tasks of a kernel
/// to be equal, and threads to cost nothing.
struct Times {
  double measured = 0;
  /// The part of it that would stay on one thread of the modelled machine.
  double serial = 0;
  /// What was shared out counts once for each thread that ran it.
  double on_one_core = 0;
  double on_modelled_cores = 0;

  static Times all_serial(double seconds) { return {seconds, seconds, seconds, seconds}; }
  Times& operator+=(const Times& other);
};

/// One kernel of one plan, with the plans that run inside it.
struct KernelProfile {
  OpPtr op;
  OriginPtr origin;
  Specs inputs, outputs;
  int64_t calls = 0;
  Times times = {};
};

/// While it lives, it times each `ProfiledStep` of this thread. The first one is cold, and counts only if it is alone.
class Profile {
 public:
  /// A stretch of the timeline, in seconds of the steady clock.
  struct Span {
    double start, end;
    /// A position in `kernels`, or `whole_step`.
    size_t kernel;
  };
  static constexpr size_t whole_step = SIZE_MAX;

  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  int64_t steps() const { return steps_; }
  /// The time of all steps, with what happens between their kernels.
  double seconds() const { return seconds_; }
  const std::vector<KernelProfile>& kernels() const { return kernels_; }
  /// The spans of the first few steps.
  const std::vector<Span>& timeline() const { return timeline_; }

 private:
  friend class ProfiledStep;
  friend class PlanTimer;

  void begin_step();
  void end_step();
  /// The position in `kernels` of the plan's first step.
  size_t first_kernel_of(const Plan& plan);

  Profile* outer_;
  int64_t steps_ = 0;
  double seconds_ = 0, step_start_ = 0;
  bool is_warm_ = false, extends_timeline_ = true;
  std::vector<KernelProfile> kernels_;
  std::unordered_map<uint64_t, size_t> first_kernels_;
  std::vector<Span> timeline_;
};

/// Marks one step for this thread's profile, if it has one.
class ProfiledStep {
 public:
  ProfiledStep();
  ~ProfiledStep();
  ProfiledStep(const ProfiledStep&) = delete;
  ProfiledStep& operator=(const ProfiledStep&) = delete;

 private:
  Profile* profile_;
};

}  // namespace lamina::detail
