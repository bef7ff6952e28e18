#pragma once

#include <utility>

namespace lamina::detail {

/// While one lives that is in force, this thread reads configs and builds models as the first release did. A run that
/// it began needs that to resume with the model that it has been training.
class FirstDefaults {
 public:
  explicit FirstDefaults(bool in_force) : outer_(std::exchange(are_in_force, in_force)) {}
  ~FirstDefaults() { are_in_force = outer_; }
  FirstDefaults(const FirstDefaults&) = delete;
  FirstDefaults& operator=(const FirstDefaults&) = delete;

  static bool apply() { return are_in_force; }

 private:
  static inline thread_local bool are_in_force = false;
  bool outer_;
};

}  // namespace lamina::detail
