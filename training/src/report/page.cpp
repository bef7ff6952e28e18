#include "report/page.h"

#include <lamina/io/yaml.h>
#include <lamina/training/summary.h>

#include <algorithm>

#include "report/as_written.h"
#include "report/layer_facts.h"
#include "report/markup.h"
#include "report/page_style.h"

namespace lamina::detail {
namespace {

std::string header(const Report& report) {
  double seconds = 0;
  for (const auto& entry : report.history) {
    for (const auto& [name, value] : entry.second) seconds += name == "seconds" ? value : 0;
  }
  const std::string time = seconds < 1000 ? with_digits(seconds, 3) : grouped(static_cast<int64_t>(seconds));
  const std::string failure =
      report.failure.empty() ? ""
                             : format_text(R"(<p class="failure">The run stopped: {}</p>)", escaped(report.failure));
  const Outcome& outcome = report.outcome;
  const std::string restored = outcome.restored_epoch ? format_text(" The weights of <b>{} {}</b> were restored.",
                                                                    outcome.unit, *outcome.restored_epoch)
                                                      : "";
  return format_text("<header><h1>{}</h1><p>{}, with {} s of training steps.{} {} ({} trainable).</p>{}</header>\n",
                     escaped(report.title), counted(std::ssize(report.history), outcome.unit), time, restored,
                     counted(report.model.count_params(), "parameter"), grouped(trainable_params(report.model)),
                     failure);
}

std::string section(const char* id, const char* title, const std::string& content) {
  return content.empty() ? "" : format_text("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, title, content);
}

/// Focusable, so that the keyboard can scroll it.
std::string scrolling(const std::string& content) {
  return format_text("<div class=\"scroll\" tabindex=\"0\">{}</div>\n", content);
}

std::string confusions(const Report& report) {
  std::string html;
  for (const Confusion& confusion : report.assessment.confusions) {
    if (report.model.outputs().size() > 1) html += format_text("<h3>Output {}</h3>\n", escaped(confusion.output));
    html += confusion_html(confusion, report.assessment.rows);
  }
  return html;
}

std::string masks(const Assessment& assessment) {
  std::string html;
  for (const MaskGallery& samples : assessment.masks)
    html += masks_html(samples, assessment.confusions[samples.confusion]);
  return html;
}

/// A vocabulary would take megabytes, and show the users' words.
Config without_long_lists(Config config) {
  constexpr size_t most_listed_values = 100;
  if (config.is_list()) {
    const std::vector<Config>& items = config.items();
    const auto has_parts = [](const Config& item) { return item.is_map() || item.is_list(); };
    if (items.size() > most_listed_values && std::ranges::none_of(items, has_parts))
      return counted(std::ssize(items), "value");
    Config list = Config::list();
    for (const Config& item : items) list.push_back(without_long_lists(item));
    return list;
  }
  if (!config.is_map()) return config;
  for (const std::string& key : config.keys()) *config.find(key) = without_long_lists(std::move(*config.find(key)));
  return config;
}

std::string config(const Report& report) {
  const auto listing = [](const Config& values) {
    return scrolling("<pre>" + escaped(to_yaml(without_long_lists(values))) + "</pre>");
  };
  return format_text("{}<details><summary>The model with all its arguments</summary>{}</details>\n",
                     listing(report.config), listing(Config::map({{"model", model_section(report.model)}})));
}

}  // namespace

std::string report_html(const Report& report) {
  constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
)";
  const Assessment& assessment = report.assessment;
  const std::string sections =
      section("scores", "Scores", scores_html(report.outcome)) +
      section("forecast", "Forecast", forecasts_html(assessment.regressions)) +
      section("masks", "Masks", masks(assessment)) +
      section("regression", "Predicted against true", regressions_html(assessment.regressions)) +
      section("curves", "Curves", curves_html(report.history, report.outcome)) +
      section("confusion", "Confusion matrix", confusions(report)) +
      section("columns", "Columns", columns_html(report.columns)) +
      section("model", "Model", scrolling(summary_svg(report.model))) +
      section("config", "Resolved config", config(report));
  return format_text("{}<title>{} · lamina</title><style>{}</style></head>\n<body>{}<main>\n{}</main></body></html>\n",
                     head, escaped(report.title), page_style, header(report), sections);
}

}  // namespace lamina::detail
