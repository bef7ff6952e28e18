#include "tables/table.h"

#include <algorithm>

#include "tables/header.h"
#include "tables/records.h"
#include "tables/stray_quotes.h"
#include "text/text.h"

namespace lamina::io {
namespace {

/// Excel's first line `sep=;`. It becomes an empty row, so that the others keep their numbers.
char take_declared_separator(std::string& text) {
  const size_t end = std::min(text.find_first_of("\r\n"), text.size());
  std::string_view line = std::string_view(text).substr(0, end);
  if (line.size() > 2 && line.front() == '"' && line.back() == '"') line = line.substr(1, line.size() - 2);
  if (line.size() != 5 || !line.starts_with("sep=") || line[4] == '"') return 0;
  const char separator = line[4];
  text.erase(0, end);
  return separator;
}

/// Separators and line breaks inside quotes count too, which makes this quick.
size_t count_cells(std::string_view text, char separator) {
  size_t count = 1;
  char last = 0;
  for (const char c : text) {
    count += c == separator || c == '\r' || (c == '\n' && last != '\r') ? 1 : 0;
    last = c;
  }
  return count;
}

/// `fields` counts the header's empty cells at its end too.
void check_width(const Record& record, const std::vector<std::string>& names, size_t fields, char separator,
                 const char* first_row) {
  if (record.fields.size() < names.size()) {
    refuse_at({"", record.line}, "row {} has only {} of the {}'s {} cells: it ends before the column {}.", record.row,
              record.fields.size(), first_row, names.size(), excerpt(names[record.fields.size()]));
  }
  if (const size_t width = record.width(); width > fields) {
    refuse_at({"", record.line},
              "row {} has {} in column {}, but the {} has only {} columns. A cell that holds {} needs quotes.",
              record.row, excerpt(record.fields[width - 1].raw), width, first_row, fields,
              separator == '\t' ? "a tab" : excerpt({&separator, 1}));
  }
}

}  // namespace

Table::Table(std::string text, std::string origin, const TableOptions& options)
    : text_(std::move(text)), origin_(std::move(origin)) {
  try {
    require(text_.size() <= 3 * largest_table_bytes, "the file is larger than the limit of {} MiB.",
            largest_table_bytes >> 20);
    const char declared = take_declared_separator(text_);
    const Header header = find_header(text_, options, options.separator != 0 ? options.separator : declared);
    require(header.row > 0, "the file is empty.");
    separator_ = header.separator;
    has_header_ = header.has_names;
    const size_t most_cells = count_cells(text_, separator_);
    require(most_cells <= most_table_cells, "the table has more than the limit of {} cells.", most_table_cells);
    starts_.reserve(most_cells + 1);

    const Quotes quotes = options.checks_quotes ? quotes_in(text_, header) : Quotes::span_lines;
    RecordReader reader(text_, separator_, quotes);
    Record record;
    int titles = 0;
    while (reader.read(record) && record.row < header.row) titles += record.width() > 0 ? 1 : 0;
    header_line_ = record.line;
    if (titles > 0) {
      notes_.push_back(format_text("{}: this is taken as the {}, and the {} left out.", where(),
                                   has_header_ ? "header" : "first row",
                                   titles == 1 ? "row above it is" : format_text("{} rows above it are", titles)));
    }
    std::vector<std::string> names(has_header_ ? record.width() : record.fields.size());
    for (size_t column = 0; column < names.size(); ++column)
      names[column] = has_header_ ? composed(record.fields[column].text()) : to_text(column + 1);
    rename(std::move(names));
    read_rows(reader, record,
              options.empty_rows == EmptyRows::kept ||
                  (options.empty_rows == EmptyRows::kept_in_one_column && names_.size() == 1),
              options.keeps_verbatim);
    if (places_.empty()) refuse_at(where(), "there is no row below the header.");
    const int empty_rows = places_.back().row - header.row + (has_header_ ? 0 : 1) - static_cast<int>(rows());
    if (names_.size() == 1 && empty_rows > 0)
      notes_.push_back(format_text("{}: {} empty rows are left out.", origin_, empty_rows));
  } catch (const InputError& error) {
    throw InputError(error.cause(), {origin_, error.where().line});
  }
}

Table::Table(std::vector<std::string> names, const std::vector<std::string>& cells, std::string origin, int first_row)
    : origin_(std::move(origin)), header_line_(0), starts_{0} {
  rename(std::move(names));
  for (const std::string& cell : cells) {
    const size_t index = starts_.size() - 1;
    if (index % names_.size() == 0) places_.push_back({first_row++, 0});
    const std::string_view plain = trimmed(cell);
    if (plain.size() != cell.size()) verbatim_.emplace_back(index, cell);
    text_ += plain;
    require(text_.size() <= largest_table_bytes, "the table is larger than the limit of {} MiB.",
            largest_table_bytes >> 20);
    starts_.push_back(static_cast<uint32_t>(text_.size()));
  }
}

void Table::read_rows(RecordReader& reader, Record& record, bool keeps_empty_rows, bool keeps_verbatim) {
  const size_t fields = record.fields.size();
  std::optional<Place> first_stray;
  int64_t strays = 0;
  size_t rows_before_blank_end = 0;
  const LineEnd line_end = record.end;
  // Where a column's name has spaces around it, as in `id, text`, those of its unquoted cells are the file's layout.
  std::vector<bool> is_spaced;
  for (const Field& name : record.fields) is_spaced.push_back(has_header_ && name.untrimmed != name.raw);
  // The cells move to the front of the text that they came from.
  char* end = text_.data();
  starts_.push_back(0);
  for (bool is_read = !has_header_; is_read || reader.read(record); is_read = false) {
    const size_t width = record.width();
    if (width == 0 && (!keeps_empty_rows || record.fields.size() < names_.size())) continue;
    check_width(record, names_, fields, separator_, has_header_ ? "header" : "first row");
    if (width > names_.size() && strays++ == 0) first_stray = {record.row, record.line};
    for (size_t column = 0; column < names_.size(); ++column) {
      const Field& field = record.fields[column];
      if (keeps_verbatim && (field.is_quoted || !is_spaced[column]) && !field.is_plain())
        verbatim_.emplace_back(starts_.size() - 1, field.verbatim_text(line_end));
      end = field.copy_to(end);
      starts_.push_back(static_cast<uint32_t>(end - text_.data()));
    }
    places_.push_back({record.row, record.line});
    if (width > 0 || record.fields.size() > 1 || record.fields[0].is_quoted) rows_before_blank_end = places_.size();
  }
  // In a table of one column, a blank line is a row only if another row follows.
  places_.resize(rows_before_blank_end);
  if (!first_stray) return;
  notes_.push_back(format_text("{}: row {}{} cells under no column's name, which are left out.",
                               Location{origin_, first_stray->line}, first_stray->row,
                               strays > 1 ? format_text(" and {} more have", strays - 1) : " has"));
}

std::optional<std::string_view> Table::verbatim_cell(int64_t row, size_t column) const {
  const size_t index = row * names_.size() + column;
  const auto found = std::ranges::lower_bound(verbatim_, index, {}, &std::pair<size_t, std::string>::first);
  if (found == verbatim_.end() || found->first != index || found->second == cell(row, column)) return {};
  return found->second;
}

void Table::rename(std::vector<std::string> names) {
  names_ = std::move(names);
  by_name_.clear();
  by_folded_name_.clear();
  for (size_t column = 0; column < names_.size(); ++column) {
    if (names_[column].empty()) continue;
    by_name_.emplace(names_[column], column);
    by_folded_name_.emplace(folded(names_[column]), column);
  }
}

std::optional<size_t> Table::find(const std::string& name) const {
  auto [first, last] = by_name_.equal_range(composed(name));
  if (first == last) std::tie(first, last) = by_folded_name_.equal_range(folded(name));
  if (first == last) return {};
  if (const auto second = std::next(first); second != last) {
    const auto [left, right] = std::minmax(first->second, second->second);
    refuse_at(where(), "the columns {} and {} are both named {}. Rename one.", left + 1, right + 1, excerpt(name));
  }
  return first->second;
}

size_t Table::column(const std::string& name) const {
  if (const std::optional<size_t> found = find(name)) return *found;
  if (!has_header_) {
    refuse_at(where(),
              "the table has no column {}. Its first row is data, so its columns go by their numbers, 1 to {}. If that "
              "row is a header, write `header: true`.",
              excerpt(name), names_.size());
  }
  if (names_[0].starts_with("{\"") || names_[0].starts_with("[{"))
    refuse_at(where(), "this is JSON, which lamina does not read as a table. Save its records as CSV.");
  constexpr size_t most_suggested = 1000;
  std::vector<std::string> known;
  for (const std::string& each : names_) {
    if (!each.empty() && each.size() < 100 && known.size() < most_suggested) known.push_back(each);
  }
  const char* remedy = is_column_number(name, names_.size()) ? " If its first row is data, write `header: false`." : "";
  if (names_.size() == 1 && names_[0].find(' ') != std::string::npos)
    remedy = " If spaces separate its columns, write `separator: \" \"`.";
  refuse_at(where(), "the table has no column {}.{}{}", excerpt(name), suggest(name, known), remedy);
}

void Table::refuse_cell(int64_t row, size_t column, std::string_view cause) const {
  refuse_at(where(row), "row {}, column {}: {}", row_number(row),
            names_[column].empty() ? to_text(column + 1) : excerpt(names_[column]), cause);
}

Table parse_table(std::string bytes, const std::string& origin, const TableOptions& options) {
  return {located({origin}, [&] { return decoded_text(std::move(bytes)); }), origin, options};
}

Table read_table(const std::filesystem::path& path, const TableOptions& options) {
  return {read_decoded(path, largest_table_bytes), path.string(), options};
}

}  // namespace lamina::io
