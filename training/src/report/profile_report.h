#pragma once

#include <lamina/graph/internal/compiler.h>

#include <string>

namespace lamina::detail {

/// What a profile has seen, as means over its steps. It must have seen one.
class ProfileReport {
 public:
  explicit ProfileReport(const Profile& profile);

  /// Tables, with the slowest row first.
  std::string by_kernel() const;
  std::string by_layer() const;
  /// The whole step, and the model of it on many cores.
  std::string totals() const;
  /// The timeline in Chrome's trace format, with the totals under "otherData".
  std::string chrome_trace() const;

  double operations_a_step() const { return all_kernels_.operations / steps_; }

 private:
  /// Sums over all steps.
  struct Cost {
    double calls = 0, operations = 0, bytes = 0;
    Times times = {};

    Cost& operator+=(const Cost& other);
  };
  struct Entry {
    std::string op, kernel, layer;
    Cost cost;
  };

  std::string table(const char* heading, std::string Entry::*name) const;
  double ms_a_step(double seconds) const { return 1e3 * seconds / steps_; }

  double steps_;
  /// The threads and the model of many cores then say nothing, and are left out.
  bool is_on_gpu_;
  int running_threads_, planned_threads_;
  std::vector<Profile::Span> timeline_;
  /// One for each kernel of the profile.
  std::vector<Entry> entries_;
  Cost all_kernels_;
  /// With the time outside kernels.
  Times whole_;
};

}  // namespace lamina::detail
