#include "report/columns.h"

#include <algorithm>
#include <span>

#include "core/encoding/column_slots.h"
#include "report/markup.h"
#include "report/text_table.h"

namespace lamina::detail {
namespace {

constexpr size_t most_listed_columns = 500, most_named_classes = 6;
constexpr int longest_column_name = 40;

std::string counted_names(const Categories& all, const char* noun) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(all.size(), most_named_classes); ++i) names.push_back(shortened(all[i], 20));
  return format_text("{} {}: {}{}", grouped(std::ssize(all)), noun, names,
                     all.size() > most_named_classes ? ", …" : "");
}

std::string target_description(const ColumnEncoding& target) {
  if (!target.is_category()) {
    if (target.center == 0 && target.scale == 1) return "number";
    return format_text("number, standardized for training by mean {} and deviation {}", in_short(target.center),
                       in_short(target.scale));
  }
  return counted_names(target.categories, "classes");
}

std::span<const ColumnFacts> listed_of(const std::vector<ColumnFacts>& columns) {
  return std::span(columns).first(std::min(columns.size(), most_listed_columns));
}

std::string note_on_unlisted(const std::vector<ColumnFacts>& columns) {
  if (columns.size() <= most_listed_columns) return "";
  return format_text("These are {} of {} columns; `lamina summary --json` has all.\n", most_listed_columns,
                     grouped(std::ssize(columns)));
}

}  // namespace

std::vector<ColumnFacts> columns_in(const std::optional<Encoding>& encoding) {
  std::vector<ColumnFacts> columns;
  if (!encoding) return columns;
  const Source& source = encoding->source;
  if (encoding->features.empty() && source.text.empty() && source.image.empty()) return columns;
  if (source.label_separator.empty()) {
    for (const ColumnEncoding& target : encoding->targets)
      columns.push_back({target.name, "target", {}, target_description(target)});
  } else {
    Names labels;
    for (const ColumnEncoding& target : encoding->targets) labels.push_back(target.name);
    columns.push_back({source.target.at(0), "target", {}, counted_names(Categories(labels), "labels")});
  }
  for (const std::string& name : encoding->texts)
    columns.push_back({name, encoding->predicts_tokens ? "target" : "input", {}, "text, as tokens"});
  if (!source.prompt.empty()) columns.push_back({source.prompt, "input", {}, "a prompt, as tokens"});
  if (!source.image.empty()) columns.push_back({source.image, "input", {}, "the path of a picture"});
  for (const ColumnEncoding& column : encoding->features)
    columns.push_back({column.name, "input", column.width(), description_of(column)});
  for (const std::string& name : source.group) columns.push_back({name, "group"});
  if (!source.time.empty()) columns.push_back({source.time, "time"});
  if (!source.sample_weight.empty()) columns.push_back({source.sample_weight, "weight"});
  for (const Names* names : {&source.drop, &encoding->left_out}) {
    for (const std::string& name : *names) columns.push_back({name, "left out"});
  }
  return columns;
}

std::string columns_text(const std::vector<ColumnFacts>& columns) {
  if (columns.empty()) return "";
  std::vector<Row> rows = {{"Column", "Use", "Slots", "Encoding"}};
  for (const ColumnFacts& column : listed_of(columns)) {
    rows.push_back({printable(shortened(column.name, longest_column_name)), column.use,
                    column.slots ? grouped(*column.slots) : "", printable(column.encoding)});
  }
  return "\n" + text_table(rows, 2) + note_on_unlisted(columns);
}

std::string columns_html(const std::vector<ColumnFacts>& columns) {
  if (columns.empty()) return "";
  std::string rows;
  for (const ColumnFacts& column : listed_of(columns)) {
    rows += format_text(R"(<tr><th>{}</th><td class="words">{}</td><td>{}</td><td class="words long">{}</td></tr>)",
                        escaped(column.name), column.use, column.slots ? grouped(*column.slots) : "",
                        escaped(column.encoding)) +
            '\n';
  }
  const std::string note = note_on_unlisted(columns);
  return format_text(
      R"(<div class="scroll" tabindex="0"><table class="list columns"><thead><tr><th>column</th><th class="words">use)"
      "</th><th>slots</th><th class=\"words\">encoding</th></tr></thead>\n<tbody>{}</tbody></table></div>\n{}",
      rows, note.empty() ? "" : "<p>" + note + "</p>");
}

}  // namespace lamina::detail
