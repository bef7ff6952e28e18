// A confusion matrix as a table, or as a picture where it has too many classes to read.

#include <lamina/graph/text.h>

#include <algorithm>
#include <cmath>

#include "report/confusion.h"
#include "report/markup.h"

namespace lamina::detail {
namespace {

constexpr int most_table_classes = 30, most_picture_cells = 200, most_listed_classes = 1000, longest_name = 24;
constexpr size_t most_listed_mistakes = 20;

class ConfusionView {
 public:
  explicit ConfusionView(const Confusion& confusion)
      : confusion_(confusion), true_totals_(confusion.classes), predicted_totals_(confusion.classes) {
    for (const auto& [cell, count] : confusion.counts) {
      true_totals_[cell.first] += count;
      predicted_totals_[cell.second] += count;
      total_ += count;
      if (cell.first == cell.second) right_ += count;
    }
  }

  std::string introduction(const std::string& rows) const {
    const std::string left_out =
        confusion_.unpredicted > 0
            ? format_text(" Left out are {} with NaN in their prediction.", grouped(confusion_.unpredicted))
            : "";
    return format_text("<p>The final model on {}{}: {} of {} right ({}).{}</p>\n", escaped(rows),
                       confusion_.is_by_position ? ", by position" : "", grouped(right_), grouped(total_),
                       percent(right_, total_), left_out);
  }

  std::string table() const {
    const int classes = confusion_.classes;
    bool has_long_name = false;
    std::string names, rows, precisions;
    for (int truth = 0; truth < classes; ++truth) {
      has_long_name = has_long_name || columns_of(confusion_.name_of(truth)) > (classes > 4 ? 4 : 12);
      names += heading(truth, "col");
      rows += "<tr>" + heading(truth, "row");
      for (int predicted = 0; predicted < classes; ++predicted) {
        const int64_t count = count_of(truth, predicted);
        rows += format_text(R"(<td class="{}">{}</td>)", shade(count, true_totals_[truth], truth == predicted),
                            grouped(count));
      }
      rows += format_text("<td class=\"share\">{}</td></tr>\n", recall(truth));
      precisions += format_text(R"(<td class="share">{}</td>)", precision(truth));
    }
    return format_text(
        R"(<div class="scroll"><table class="matrix{}"><thead><tr><td class="corner">true ↓ predicted →</td>{})"
        "<td class=\"share\">recall</td></tr></thead>\n<tbody>{}</tbody>"
        "<tfoot><tr><td class=\"share\">precision</td>{}</tr></tfoot></table></div>\n",
        has_long_name ? " upright" : "", names, rows, precisions);
  }

  /// With more classes than cells, a cell sums a block of neighbouring classes.
  std::string picture() const {
    const int block = (confusion_.classes + most_picture_cells - 1) / most_picture_cells;
    const int cells = (confusion_.classes + block - 1) / block;
    std::map<std::pair<int, int>, int64_t> counts;
    std::vector<int64_t> totals(cells);
    for (const auto& [cell, count] : confusion_.counts) {
      counts[{cell.first / block, cell.second / block}] += count;
      totals[cell.first / block] += count;
    }
    // A path for each shade is far smaller than an element for each cell.
    std::map<std::string, std::string> paths;
    for (const auto& [cell, count] : counts)
      paths[shade(count, totals[cell.first], cell.first == cell.second)] +=
          format_text("M{} {}h1v1h-1z", cell.second, cell.first);
    std::string svg;
    for (const auto& [style_class, path] : paths) svg += format_text(R"(<path class="{}" d="{}"/>)", style_class, path);
    return format_text(
        R"(<figure><figcaption>{0} classes: the true ones downwards, the predicted ones to the right{1}</figcaption>)"
        R"(<svg class="overview" viewBox="0 0 {2} {2}" role="img" aria-label="confusion matrix">{3}</svg></figure>)",
        grouped(confusion_.classes), block > 1 ? format_text(", {} to a cell", block) : "", cells, svg);
  }

  std::string mistakes() const {
    std::vector<std::pair<std::pair<int, int>, int64_t>> wrong;
    std::ranges::copy_if(confusion_.counts, std::back_inserter(wrong),
                         [](const auto& entry) { return entry.first.first != entry.first.second; });
    if (wrong.empty()) return "";
    std::ranges::stable_sort(wrong, std::greater(), [](const auto& entry) { return entry.second; });
    wrong.resize(std::min(wrong.size(), most_listed_mistakes));
    std::string rows;
    for (const auto& [cell, count] : wrong) {
      rows += format_text("<tr>{}{}<td>{}</td><td>{}</td></tr>\n", heading(cell.first, "row"),
                          heading(cell.second, "row"), grouped(count), percent(count, true_totals_[cell.first]));
    }
    return format_text(
        R"(<table class="list mistakes"><caption>The most frequent mistakes</caption><thead><tr><th>true</th>)"
        "<th>predicted</th><th>count</th><th>of the class</th></tr></thead>\n<tbody>{}</tbody></table>\n",
        rows);
  }

  /// The most frequent, in their own order.
  std::string classes() const {
    std::vector<int> listed(confusion_.classes);
    for (int i = 0; i < confusion_.classes; ++i) listed[i] = i;
    std::ranges::stable_sort(listed, std::greater(), [&](int i) { return true_totals_[i]; });
    listed.resize(std::min(confusion_.classes, most_listed_classes));
    std::ranges::sort(listed);
    std::string rows;
    for (const int i : listed) {
      rows += format_text("<tr>{}<td>{}</td><td>{}</td><td>{}</td></tr>\n", heading(i, "row"), grouped(true_totals_[i]),
                          recall(i), precision(i));
    }
    const bool lists_all = std::ssize(listed) == confusion_.classes;
    return format_text(
        R"(<details><summary>{}</summary><div class="scroll"><table class="list classes"><thead><tr><th>class</th>)"
        "<th>count</th><th>recall</th><th>precision</th></tr></thead>\n<tbody>{}</tbody></table></div></details>\n",
        lists_all ? "Each class" : format_text("The {} most frequent classes", grouped(most_listed_classes)), rows);
  }

 private:
  std::string heading(int label, const char* scope) const {
    const std::string name = confusion_.name_of(label), shown = shortened(name, longest_name);
    return format_text(R"(<th scope="{}"{}><span>{}</span></th>)", scope,
                       shown != name ? format_text(R"( title="{}")", escaped(name)) : "", escaped(shown));
  }
  int64_t count_of(int truth, int predicted) const {
    const auto found = confusion_.counts.find({truth, predicted});
    return found != confusion_.counts.end() ? found->second : 0;
  }
  std::string recall(int label) const { return percent(count_of(label, label), true_totals_[label]); }
  std::string precision(int label) const { return percent(count_of(label, label), predicted_totals_[label]); }

  /// By the root of the cell's share of its row, so that rare mistakes show.
  static std::string shade(int64_t count, int64_t row_total, bool is_right) {
    if (count == 0) return "none";
    const double share = static_cast<double>(count) / static_cast<double>(row_total);
    return format_text("{} s{}", is_right ? "right" : "wrong", static_cast<int>(std::ceil(5 * std::sqrt(share))));
  }

  const Confusion& confusion_;
  std::vector<int64_t> true_totals_, predicted_totals_;
  int64_t total_ = 0, right_ = 0;
};

}  // namespace

std::string confusion_html(const Confusion& confusion, const std::string& rows) {
  const ConfusionView view(confusion);
  if (confusion.classes <= most_table_classes) return view.introduction(rows) + view.table();
  return format_text("{}<div class=\"beside\">{}{}</div>\n{}", view.introduction(rows), view.picture(), view.mistakes(),
                     view.classes());
}

}  // namespace lamina::detail
