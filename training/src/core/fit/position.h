#pragma once

// How far a `fit` has come.

#include <lamina/training/callbacks.h>

namespace lamina::detail {

/// Where `fit` stands.
struct Position {
  /// With `step` 0, the epoch has not begun. With all its steps made, its validation is next.
  int epoch = 0;
  int64_t step = 0;
  /// The time that this epoch's steps have taken.
  double seconds = 0;
  /// The steps of all epochs.
  int64_t steps_done = 0;
  int64_t shuffle_seed = 0;
  /// A callback has set `stop_training`.
  bool stopped = false;
  /// All of the run's files are written.
  bool finished = false;
  /// The steps use a FrozenCache. Once they do not, they never do again, since its values may differ in the last bits.
  bool caches_frozen = false;
};

struct EpochRecord {
  int epoch = 0;
  Logs logs = {};
  /// The time is unknown only where history.csv was lost after the run had finished.
  std::optional<double> seconds = {};
};
using EpochRecords = std::vector<EpochRecord>;

}  // namespace lamina::detail
