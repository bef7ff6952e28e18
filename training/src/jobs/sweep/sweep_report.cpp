#include "jobs/sweep/sweep_report.h"

#include <fmt/format.h>
#include <lamina/io/internal/tables.h>

#include <algorithm>

#include "report/text_table.h"

namespace lamina {
namespace {

using detail::Row;

std::optional<double> logged(const Trial& trial, const std::string& name) {
  for (const auto& [known, value] : trial.logs) {
    if (known == name) return value;
  }
  return {};
}

/// Sweeping the metrics gives trials different logs.
std::vector<std::string> log_names(const std::vector<Trial>& trials) {
  std::vector<std::string> names;
  for (const Trial& trial : trials) {
    for (const auto& entry : trial.logs) {
      if (std::find(names.begin(), names.end(), entry.first) == names.end()) names.push_back(entry.first);
    }
  }
  return names;
}

/// Whether the trials' scores are one of their logs, and need no column of their own.
bool are_scores_shown(const std::vector<Trial>& trials, const std::vector<std::string>& names) {
  return names.empty() || std::ranges::any_of(names, [&](const std::string& name) {
           return std::ranges::all_of(
               trials, [&](const Trial& trial) { return !trial.score || logged(trial, name) == trial.score; });
         });
}

struct Style {
  std::string (*text)(std::string_view);
  std::string (*number)(double);
};

/// The header first.
std::vector<Row> rows_of(const std::vector<Trial>& trials, const Style& style) {
  const std::vector<std::string> names = log_names(trials);
  const bool has_failures =
      std::any_of(trials.begin(), trials.end(), [](const Trial& trial) { return !trial.failure.empty(); });
  const bool has_scores = !are_scores_shown(trials, names);
  std::vector<Row> rows = {{"rank", "trial"}};
  for (size_t i = 0; !trials.empty() && i < trials[0].settings.size(); ++i)
    rows[0].push_back(style.text(trials[0].settings[i].first));
  for (const std::string& name : names) rows[0].push_back(style.text(name));
  if (has_scores) rows[0].emplace_back("score");
  if (has_failures) rows[0].emplace_back("failure");

  for (const Trial& trial : trials) {
    Row row = {trial.failure.empty() ? to_text(rows.size()) : "", style.text(trial.name)};
    for (const auto& setting : trial.settings) row.push_back(style.text(setting.second));
    for (const std::string& name : names) {
      const std::optional<double> value = logged(trial, name);
      row.push_back(value ? style.number(*value) : "");
    }
    if (has_scores) row.push_back(trial.score ? style.number(*trial.score) : "");
    if (has_failures) row.push_back(style.text(trial.failure));
    require(row.size() == rows[0].size(), "'{}' is not of the same sweep as '{}'.", trial.name, trials[0].name);
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string on_one_line(std::string_view text) {
  std::string line(text);
  std::replace_if(
      line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return line;
}

}  // namespace

std::string detail::sweep_csv(const std::vector<Trial>& trials) {
  std::string csv;
  for (const Row& row :
       rows_of(trials, {io::csv_cell, [](double value) { return to_text(static_cast<float>(value)); }}))
    csv += fmt::format("{}\n", fmt::join(row, ","));
  return csv;
}

std::string sweep_table(const std::vector<Trial>& trials) {
  return detail::text_table(rows_of(trials, {on_one_line, [](double value) { return fmt::format("{:#.5g}", value); }}));
}

}  // namespace lamina
