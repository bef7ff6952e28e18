#pragma once

#include <lamina/graph/error.h>

#include <filesystem>
#include <optional>
#include <unordered_map>
#include <vector>

namespace lamina::io {

inline constexpr size_t largest_table_bytes = size_t{1} << 30, most_table_columns = 100'000,
                        most_table_cells = 200'000'000;

/// What becomes of a row of nothing but its separators. In a table of one column, that is how a missing value looks.
enum class EmptyRows : uint8_t { left_out, kept_in_one_column, kept };

struct TableOptions {
  /// Names that the header should have. They tell it from a title, and show which character separates.
  std::vector<std::string> wanted = {};
  /// Default: the one of , ; | and tab that fits.
  char separator = 0;
  /// Default: true, unless the first row is like the others. Without a header, the columns are named 1, 2, 3, …
  std::optional<bool> header = {};
  EmptyRows empty_rows = EmptyRows::left_out;
  /// Whether to look for quotes that are only letters of a text, and would swallow the rows below them.
  bool checks_quotes = true;
  /// Whether `verbatim_cell` will be called.
  bool keeps_verbatim = false;
};

struct Record;
class RecordReader;

/// The cells of a CSV file as text, without the spaces around them.
class Table {
 public:
  /// `text` is UTF-8, and `origin` stands for the file's name.
  Table(std::string text, std::string origin, const TableOptions& options);
  /// From cells that are apart already, row by row, in UTF-8. Messages number its rows from `first_row` on.
  Table(std::vector<std::string> names, const std::vector<std::string>& cells, std::string origin, int first_row);

  const std::string& origin() const { return origin_; }
  char separator() const { return separator_; }
  /// Empty for a column without a name.
  const std::vector<std::string>& names() const { return names_; }
  bool has_header() const { return has_header_; }
  /// Takes a name for each column.
  void rename(std::vector<std::string> names);
  int64_t rows() const { return std::ssize(places_); }
  std::string_view cell(int64_t row, size_t column) const {
    const size_t index = row * names_.size() + column;
    return {text_.data() + starts_[index], starts_[index + 1] - starts_[index]};
  }
  /// The cell as its writer meant it, for a reader to which every space counts: with the spaces around it, and with any
  /// CR that is not the file's way to end a line. Nothing if that is `cell`.
  std::optional<std::string_view> verbatim_cell(int64_t row, size_t column) const;
  /// What was passed over on the way, for warnings.
  const std::vector<std::string>& notes() const { return notes_; }

  /// The column of this name, or else of one that differs only in case and spaces. Refuses a name that two have.
  std::optional<size_t> find(const std::string& name) const;
  /// Also refuses a name that none has.
  size_t column(const std::string& name) const;

  Location where() const { return {origin_, header_line_}; }
  Location where(int64_t row) const { return {origin_, places_[row].line}; }
  /// As a spreadsheet numbers it.
  int row_number(int64_t row) const { return places_[row].row; }
  [[noreturn]] void refuse_cell(int64_t row, size_t column, std::string_view cause) const;

 private:
  struct Place {
    int row, line;
  };

  /// `record` is the header, or else the first row.
  void read_rows(RecordReader& reader, Record& record, bool keeps_empty_rows, bool keeps_verbatim);

  std::string text_, origin_;
  char separator_ = ',';
  bool has_header_ = true;
  int header_line_ = 1;
  std::vector<std::string> names_, notes_;
  std::unordered_multimap<std::string, size_t> by_name_, by_folded_name_;
  std::vector<uint32_t> starts_;
  std::vector<Place> places_;
  /// By the cell's index, in order.
  std::vector<std::pair<size_t, std::string>> verbatim_;
};

/// From a file's bytes, in any encoding that `decoded_text` takes.
Table parse_table(std::string bytes, const std::string& origin, const TableOptions& options = {});
Table read_table(const std::filesystem::path& path, const TableOptions& options = {});

}  // namespace lamina::io
