#include "tables/stray_quotes.h"

#include <algorithm>
#include <unordered_set>

#include "tables/cells.h"
#include "text/text.h"

namespace lamina::io {
namespace {

/// A line that leaves a quote open, and the next that is not empty.
struct OpenQuote {
  Record line, next = {};
  size_t column = 0;
};

/// A file in which each line has the cells of a row.
struct LinesAsRows {
  std::vector<OpenQuote> open_quotes;
  /// For each column, the cells of some of its first lines.
  std::vector<std::unordered_multiset<std::string_view>> cells;
};

std::optional<LinesAsRows> lines_as_rows(std::string_view text, const Header& header) {
  constexpr size_t most_sampled_cells = 10'000, most_quotes = 100;
  RecordReader reader(text, header.separator, Quotes::end_with_line);
  LinesAsRows lines;
  size_t width = 0, sampled = 0;
  bool follows_quote = false;
  for (Record record; reader.read(record);) {
    if (record.row < header.row || record.width() == 0) continue;
    if (lines.cells.empty()) {
      lines.cells.resize(record.fields.size());
      width = record.width();
    }
    if (record.fields.size() < width || record.width() > lines.cells.size()) return {};
    record.fields.resize(lines.cells.size());
    if (follows_quote) lines.open_quotes.back().next = record;
    const auto open = std::ranges::find_if(record.fields, &Field::leaves_quote_open);
    follows_quote = open != record.fields.end() && lines.open_quotes.size() < most_quotes;
    if (follows_quote)
      lines.open_quotes.push_back({.line = record, .column = static_cast<size_t>(open - record.fields.begin())});
    for (size_t column = 0; column < width && sampled < most_sampled_cells; ++column, ++sampled)
      lines.cells[column].insert(record.fields[column].raw);
  }
  // With one column, any line looks like a row.
  return width > 1 ? std::optional(std::move(lines)) : std::nullopt;
}

/// Whether what the quote would swallow first are cells like those of other rows, rather than more of a text.
bool swallows_cells(const LinesAsRows& lines, const OpenQuote& quote) {
  if (quote.next.fields.empty()) return false;
  for (size_t column = 0; column < lines.cells.size(); ++column) {
    if (column == quote.column) continue;
    const std::string_view cell = (column > quote.column ? quote.line : quote.next).fields[column].raw;
    const std::string_view beside = (column > quote.column ? quote.next : quote.line).fields[column].raw;
    const auto is_token = [](std::string_view word) {
      return word.find_first_of("0123456789") != word.npos && word.find(' ') == word.npos;
    };
    if (lines.cells[column].count(cell) < 2 && cell != beside && !(is_token(cell) && is_token(beside))) return false;
  }
  return true;
}

/// The cell that RFC 4180 makes of an open quote; nothing if it does not close at a cell's end.
std::optional<std::string_view> quoted_cell_at(std::string_view text, const OpenQuote& quote, char separator) {
  std::string_view rest = text.substr(quote.line.fields[quote.column].raw.data() - text.data());
  try {
    Record record;
    RecordReader(rest, separator).read(record);
    return record.fields[0].raw;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

Quotes quotes_in(std::string_view text, const Header& header) {
  if (text.find('"') == text.npos) return Quotes::span_lines;
  const std::optional<LinesAsRows> lines = lines_as_rows(text, header);
  if (!lines) return Quotes::span_lines;
  for (const OpenQuote& quote : lines->open_quotes) {
    const std::optional<std::string_view> cell = quoted_cell_at(text, quote, header.separator);
    if (header.separator == '\t') {
      const bool holds_whole_row = cell && std::ranges::count(*cell, '\t') >= 2 * (std::ssize(lines->cells) - 1);
      if (!cell || holds_whole_row || swallows_cells(*lines, quote)) return Quotes::end_with_line;
    } else if (cell && cell->find(std::string{header.separator, ' '}) == cell->npos && swallows_cells(*lines, quote)) {
      refuse_at({"", quote.line.line},
                "{} opens a quote that would swallow the next line, which looks like a row. If the quote is a part of "
                "the text, write it twice and put the cell in quotes. Otherwise remove the cell's line breaks.",
                excerpt(quote.line.fields[quote.column].raw));
    }
  }
  return Quotes::span_lines;
}

}  // namespace lamina::io
