#include <lamina/io/detail/table.h>
#include <lamina/io/detail/text.h>

#include <algorithm>

#include "tables/records.h"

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

void check_width(const Record& record, const std::vector<std::string>& names, char separator) {
  if (record.fields.size() < names.size()) {
    refuse_at({"", record.line}, "row {} has only {} of the header's {} cells: it ends before the column {}.",
              record.row, record.fields.size(), names.size(), excerpt(names[record.fields.size()]));
  }
  if (const size_t width = record.width(); width > names.size()) {
    refuse_at({"", record.line},
              "row {} has {} in column {}, but the header has only {} columns. A cell that holds {} needs quotes.",
              record.row, excerpt(record.fields[width - 1].raw), width, names.size(),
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
    const Header header = find_header(text_, options.wanted, options.separator != 0 ? options.separator : declared);
    require(header.row > 0, "the file is empty.");
    separator_ = header.separator;
    const size_t most_cells = count_cells(text_, separator_);
    require(most_cells <= most_table_cells, "the table has more than the limit of {} cells.", most_table_cells);

    RecordReader reader(text_, separator_);
    Record record;
    int titles = 0;
    while (reader.read(record) && record.row < header.row) titles += record.width() > 0 ? 1 : 0;
    header_line_ = record.line;
    if (titles > 0) {
      notes_.push_back(format_text("{}: this is taken as the header, and the {} left out.", where(),
                                   titles == 1 ? "row above it is" : format_text("{} rows above it are", titles)));
    }
    for (size_t column = 0, width = record.width(); column < width; ++column) {
      const std::string& name = names_.emplace_back(composed(record.fields[column].text()));
      if (name.empty()) continue;
      by_name_.emplace(name, column);
      by_folded_name_.emplace(folded(name), column);
    }

    // The cells move to the front of the text that they came from.
    char* end = text_.data();
    starts_.reserve(most_cells + 1);
    starts_.push_back(0);
    while (reader.read(record)) {
      if (record.width() == 0) continue;
      check_width(record, names_, separator_);
      for (size_t column = 0; column < names_.size(); ++column) {
        end = record.fields[column].copy_to(end);
        starts_.push_back(static_cast<uint32_t>(end - text_.data()));
      }
      places_.push_back({record.row, record.line});
    }
    if (places_.empty()) refuse_at(where(), "there is no row below the header.");
    if (names_.size() == 1 && places_.back().row - header.row > rows())
      notes_.push_back(
          format_text("{}: {} empty rows are left out.", origin_, places_.back().row - header.row - rows()));
  } catch (const InputError& error) {
    throw InputError(error.cause(), {origin_, error.where().line});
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
  constexpr size_t most_suggested = 1000;
  std::vector<std::string> known;
  for (const std::string& each : names_) {
    if (!each.empty() && each.size() < 100 && known.size() < most_suggested) known.push_back(each);
  }
  refuse_at(where(), "the table has no column {}.{}", excerpt(name), suggest(name, known));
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
