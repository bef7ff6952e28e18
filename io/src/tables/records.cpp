#include "tables/records.h"

#include <lamina/io/detail/table.h>
#include <lamina/io/detail/text.h>

#include <algorithm>
#include <tuple>
#include <unordered_set>

namespace lamina::io {
namespace {

/// Rows that are not empty: where a header may be, and how many below it are looked at.
constexpr size_t header_rows = 100, sample_rows = 30;
constexpr size_t longest_name = 1000;

struct Outline {
  int row;
  size_t fields, width, matches;
};

/// Ends early at an error, and leaves it in `failure`.
std::vector<Outline> outline_of(std::string_view text, char separator, const std::unordered_set<std::string>& wanted,
                                std::exception_ptr& failure) {
  std::vector<Outline> rows;
  RecordReader reader(text, separator);
  try {
    for (Record record; rows.size() < header_rows + sample_rows && reader.read(record);) {
      if (record.width() == 0) continue;
      std::unordered_set<std::string> found;
      for (const Field& field : record.fields) {
        if (field.raw.empty() || field.raw.size() > longest_name) continue;
        if (std::string name = folded(field.text()); wanted.contains(name)) found.insert(std::move(name));
      }
      rows.push_back({record.row, record.fields.size(), record.width(), found.size()});
    }
  } catch (const InputError&) {
    failure = std::current_exception();
  }
  return rows;
}

/// The share of the rows below `header` that have its columns.
double regularity(const std::vector<Outline>& rows, size_t header) {
  const size_t width = rows[header].width, end = std::min(rows.size(), header + 1 + sample_rows);
  double fitting = 0;
  for (size_t i = header + 1; i < end; ++i) fitting += rows[i].fields >= width && rows[i].width <= width ? 1 : 0;
  return end > header + 1 ? fitting / static_cast<double>(end - header - 1) : 0;
}

}  // namespace

char* Field::copy_to(char* target) const {
  for (size_t i = 0; i < raw.size(); ++i) {
    const char c = raw[i];
    const bool is_pair = i + 1 < raw.size() && (c == '"' ? is_quoted : c == '\r' && raw[i + 1] == '\n');
    *target++ = c == '\r' ? '\n' : c;
    if (is_pair) ++i;
  }
  return target;
}

std::string Field::text() const {
  std::string result(raw.size(), '\0');
  result.resize(copy_to(result.data()) - result.data());
  return result;
}

size_t Record::width() const {
  size_t count = fields.size();
  while (count > 0 && fields[count - 1].raw.empty()) --count;
  return count;
}

bool RecordReader::read(Record& record) {
  if (rest_.empty()) return false;
  record.fields.clear();
  record.row = ++row_;
  record.line = line_;
  while (true) {
    if (record.fields.size() == most_table_columns)
      refuse_at({"", record.line}, "row {} has more than the limit of {} columns.", row_, most_table_columns);
    record.fields.push_back(read_field());
    if (rest_.empty()) return true;
    const bool ends_row = rest_[0] != separator_;
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
    if (ends_row) break;
  }
  ++line_;
  return true;
}

Field RecordReader::read_field() {
  size_t end = 0;
  while (end < rest_.size() && rest_[end] == ' ' && separator_ != ' ') ++end;
  Field field;
  if (end < rest_.size() && rest_[end] == '"' && read_quoted(end, field)) return field;
  while (end < rest_.size() && !ends_field(rest_[end])) ++end;
  field.raw = trimmed(rest_.substr(0, end));
  rest_.remove_prefix(end);
  return field;
}

bool RecordReader::read_quoted(size_t open, Field& field) {
  size_t close = rest_.find('"', open + 1);
  while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\"")) close = rest_.find('"', close + 2);
  if (close == std::string_view::npos)
    refuse_at({"", line_}, "row {} opens a quote that is never closed: {}", row_, excerpt(rest_.substr(open)));
  const std::string_view inside = rest_.substr(open + 1, close - open - 1);
  int breaks = 0;
  for (size_t i = 0; i < inside.size(); ++i)
    breaks += inside[i] == '\n' || (inside[i] == '\r' && rest_[open + 2 + i] != '\n') ? 1 : 0;
  size_t end = close + 1;
  while (end < rest_.size() && !ends_field(rest_[end]) && (rest_[end] == ' ' || rest_[end] == '\t')) ++end;
  if (end < rest_.size() && !ends_field(rest_[end])) {
    if (breaks == 0) return false;
    refuse_at({"", line_},
              "row {} opens a quote that ends in the middle of line {}. Write a quote inside a cell twice.", row_,
              line_ + breaks);
  }
  field = {trimmed(inside), true};
  line_ += breaks;
  rest_.remove_prefix(end);
  return true;
}

Header find_header(std::string_view text, const std::vector<std::string>& wanted, char separator) {
  std::unordered_set<std::string> names;
  for (const std::string& name : wanted) names.insert(folded(name));
  Header best;
  std::exception_ptr failure;
  std::tuple<size_t, double, size_t> best_score;
  // A comma comes last, since it is the likeliest of these to stand in a cell.
  for (const char candidate : separator != 0 ? std::string(1, separator) : std::string("\t;|,")) {
    const std::vector<Outline> rows = outline_of(text, candidate, names, failure);
    for (size_t i = 0; i < std::min(rows.size(), header_rows); ++i) {
      double share = regularity(rows, i);
      if (rows[i].matches == 0) share = share >= 0.5 ? 1 : 0;
      // Any text is a regular table of one column.
      const std::tuple score(rows[i].matches, rows[i].width > 1 ? share : share / 2, rows[i].width);
      if (best.row != 0 && score <= best_score) continue;
      best = {candidate, rows[i].row};
      best_score = score;
    }
  }
  // It may have hidden the header. Below a header, reading the table meets it again if it is real.
  if (failure && std::get<0>(best_score) == 0 && std::get<2>(best_score) <= 1) std::rethrow_exception(failure);
  return best;
}

}  // namespace lamina::io
