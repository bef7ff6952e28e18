#pragma once

// How a run ended. Its report shows that, and its model.keras keeps it for `summary`.

#include <lamina/graph/options.h>

#include <optional>
#include <string>
#include <vector>

namespace lamina::detail {

struct Score {
  /// `trivial` is the score of the `trivial_answer`, such as "the mean, 3.2". A score that is not finite is null.
  LAMINA_OPTIONS((std::string, target, {}), (std::string, measure, {}), (std::optional<double>, model, {}),
                 (std::optional<double>, trivial, {}), (std::string, trivial_answer, {}))
};
Score score_of(std::string target, std::string measure, double model, double trivial, std::string trivial_answer);

struct Outcome {
  /// `unit` is what the run calls an epoch. `restored_epoch` counts from 1.
  /// `rows` says what was scored: "the 200 validation rows".
  LAMINA_OPTIONS((std::string, unit, "epoch", one_of("epoch", "round")), (int64_t, epochs, 0),
                 (std::optional<int>, restored_epoch, {}), (std::string, rows, {}), (std::vector<Score>, scores, {}))
};

std::string outcome_text(const Outcome& outcome);
/// Empty without scores.
std::string scores_html(const Outcome& outcome);

}  // namespace lamina::detail
