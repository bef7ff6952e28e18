#include "report/outcome.h"

#include <cmath>

#include "report/markup.h"
#include "report/text_table.h"

namespace lamina::detail {
namespace {

std::string score_text(const std::optional<double>& score) { return score ? in_short(*score) : "–"; }

/// The target and its trivial answer stand only in the first of its rows.
std::vector<Row> score_rows(const std::vector<Score>& scores) {
  std::vector<Row> rows;
  for (size_t i = 0; i < scores.size(); ++i) {
    const Score& score = scores[i];
    const bool is_first = i == 0 || scores[i - 1].target != score.target;
    rows.push_back({is_first ? shortened(score.target, 40) : "", score.measure, score_text(score.model),
                    score_text(score.trivial), is_first ? score.trivial_answer : ""});
  }
  return rows;
}

}  // namespace

Score score_of(std::string target, std::string measure, double model, double trivial, std::string trivial_answer) {
  const auto if_finite = [](double value) { return std::isfinite(value) ? std::optional(value) : std::nullopt; };
  return {std::move(target), std::move(measure), if_finite(model), if_finite(trivial), std::move(trivial_answer)};
}

std::string outcome_text(const Outcome& outcome) {
  std::string text = "\nIts run took " + counted(outcome.epochs, outcome.unit);
  if (outcome.restored_epoch)
    text += format_text(", and restored the weights of {} {}", outcome.unit, *outcome.restored_epoch);
  if (outcome.scores.empty()) return text + ".\n";
  std::vector<Row> rows = score_rows(outcome.scores);
  for (Row& row : rows) {
    for (std::string& cell : row) cell = printable(cell);
  }
  rows.insert(rows.begin(), {"Target", "Score", "Model", "Trivial", "The trivial answer"});
  return format_text("{}. On {}:\n\n{}", text, printable(outcome.rows), text_table(rows));
}

std::string scores_html(const Outcome& outcome) {
  if (outcome.scores.empty()) return "";
  std::string rows;
  for (const Row& row : score_rows(outcome.scores)) {
    rows += format_text(
        "<tr><th>{}</th><td class=\"words\">{}</td><td><b>{}</b></td><td>{}</td><td class=\"words "
        "long\">{}</td></tr>\n",
        escaped(row[0]), escaped(row[1]), row[2], row[3], escaped(row[4]));
  }
  return format_text(
      R"(<p>The final model on {}, beside an answer that needs no model.</p><div class="scroll" tabindex="0">)"
      R"(<table class="list scores"><thead><tr><th>target</th><th class="words">score</th><th>model</th>)"
      "<th>trivial</th><th class=\"words\">the trivial answer</th></tr></thead>\n<tbody>{}</tbody></table></div>\n",
      escaped(outcome.rows), rows);
}

}  // namespace lamina::detail
