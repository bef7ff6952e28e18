#pragma once

// How a sweep scores the models that its trials have saved, and orders them.

#include <lamina/training/sweep.h>

#include "core/fit/fit_data.h"

namespace lamina::detail {

/// A saved model's logs and its score.
struct TrialResult {
  Logs logs;
  double score;
};

class Ranking {
 public:
  /// `rank_by` is that of SweepOptions.
  explicit Ranking(const std::string& rank_by);

  /// Call it for each trial before any is trained. Refuses one that lacks the log. `config` has all that lamina chose.
  void admit(const Model& model, bool validates, const Config& config);
  /// Call it after the last. Different losses cannot be compared, so it then picks a metric, and gives a note on that.
  std::string settle();

  /// `data.train` has no rows where they stay with a federated run's clients.
  TrialResult result_of(const Model& model, const FitData& data, int batch_size, const History& history) const;
  /// The best first. Ties keep their order, and trials with no score come last.
  std::vector<Trial> ranked(std::vector<Trial> trials) const;

 private:
  /// Empty for the loss without penalties.
  std::string log_;
  std::optional<bool> higher_is_better_;
  bool are_validated_ = true;
  /// The first trial's losses and their weights, and whether another trial's differ.
  std::optional<Config> losses_;
  bool losses_differ_ = false;
  /// The metrics that all trials have, and whose direction is known.
  std::optional<std::vector<FitPlan::Log>> metrics_;
};

}  // namespace lamina::detail
