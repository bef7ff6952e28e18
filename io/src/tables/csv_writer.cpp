#include "tables/csv_writer.h"

#include <lamina/graph/error.h>
#include <lamina/graph/internal/ir.h>

#include <optional>
#include <utility>

#include "containers/files.h"
#include "containers/output.h"
#include "containers/standard_streams.h"
#include "tables/cells.h"

namespace lamina::io {
namespace {

int64_t rows_of(const Tensor& array) { return array.rank() == 0 ? 1 : int64_t{array.shape()[0]}; }

int64_t width_of(const Tensor& array) {
  return array.rank() == 0 ? 1 : int64_t{Shape(array.shape().begin() + 1, array.shape().end()).elements()};
}

/// Each cell is followed by a comma, and the last of those becomes the line's end.
void end_line(std::string& lines) {
  if (lines.ends_with(',')) lines.pop_back();
  // Readers pass over an empty line.
  if (lines.empty() || lines.ends_with('\n')) lines += "\"\"";
  lines += '\n';
}

std::string quoted_cell(std::string_view text, std::string field) {
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  // Some spreadsheets split at semicolons or tabs.
  return text.find_first_of(",;\t\"\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

/// A signed number, such as -2.5 or +41 79 000 00 00, or a sign alone, also as laboratories write it: -ve.
bool is_signed_value(std::string_view text) {
  if (!text.starts_with('-') && !text.starts_with('+')) return false;
  return is_number(text) || text.find_first_not_of("0123456789 ", 1) == text.npos || text.substr(1) == "ve";
}

std::string header_of(const std::vector<TextColumn>& texts, const Tensors& arrays,
                      const std::vector<std::vector<std::string>>& names) {
  std::string line;
  for (const TextColumn& column : texts) line += csv_cell(column.name) + ',';
  for (size_t i = 0; i < arrays.size(); ++i) {
    const int64_t width = width_of(arrays[i]);
    const bool is_named = i < names.size() && std::ssize(names[i]) == width;
    for (int64_t j = 0; j < width; ++j)
      line +=
          (is_named ? csv_cell(names[i][j]) : format_text("output_{}{}", i, width > 1 ? "_" + to_text(j) : "")) + ',';
  }
  end_line(line);
  return line;
}

}  // namespace

std::string csv_text(std::string_view text) {
  constexpr std::string_view formula_starts = "=+-@\t\r";
  // Spreadsheets may trim the spaces in front first.
  const size_t first = text.find_first_not_of(' ');
  return quoted_cell(text, first != text.npos && formula_starts.find(text[first]) != text.npos ? "'" : "");
}

std::string csv_cell(std::string_view text) { return is_signed_value(text) ? quoted_cell(text, "") : csv_text(text); }

void write_csv(const std::filesystem::path& path, const std::vector<TextColumn>& texts, const Tensors& arrays,
               const std::vector<std::vector<std::string>>& names) {
  const int64_t rows = texts.empty() ? rows_of(arrays.at(0)) : std::ssize(texts[0].cells);
  for (const Tensor& array : arrays) {
    require(rows_of(array) == rows, "arrays of {} and {} rows cannot stand side by side. Write a .h5 file.", rows,
            rows_of(array));
  }
  std::optional<AtomicFile> file;
  if (!is_standard_output(path.native())) file.emplace(path);
  const auto write = [&](std::string_view lines) { file ? file->write(lines) : write_standard_output(lines); };
  std::string pending = header_of(texts, arrays, names);
  for (int64_t row = 0; row < rows; ++row) {
    for (const TextColumn& column : texts) pending += csv_cell(column.cells.at(row)) + ',';
    for (const Tensor& array : arrays) {
      const int64_t width = array.shape().elements() / rows;
      detail::with_element_type(array.dtype(), [&]<class Element>(Element) {
        for (const Element value : array.values<Element>().subspan(row * width, width))
          pending += to_text(+value) + ',';  // a bool as 0 or 1
      });
    }
    end_line(pending);
    if (pending.size() >= size_t{1} << 16) write(std::exchange(pending, {}));
  }
  write(pending);
  if (file) file->commit();
}

}  // namespace lamina::io
