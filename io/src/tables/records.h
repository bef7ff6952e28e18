#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::io {

enum class LineEnd : uint8_t { lf, crlf, cr };

struct Field {
  /// Trimmed. In a quoted field, quotes are still doubled.
  std::string_view raw;
  bool is_quoted = false;
  /// Under `Quotes::end_with_line`, whether it starts with a quote that its line does not close.
  bool leaves_quote_open = false;
  /// `raw` with the spaces around it, apart from those outside its quotes.
  std::string_view untrimmed = {};

  /// Writes the field's text and returns its end. `target` may be anywhere up to `raw` itself.
  char* copy_to(char* target) const;
  std::string text() const;
  /// Whether it has neither spaces around it nor a CR, so that `verbatim_text` is `text`.
  bool is_plain() const { return untrimmed.size() == raw.size() && raw.find('\r') == raw.npos; }
  /// The text with the spaces around it. Only line breaks of the kind `line_end` become LF.
  std::string verbatim_text(LineEnd line_end) const;
};

struct Record {
  std::vector<Field> fields;
  /// Where it starts.
  int row = 0, line = 0;
  LineEnd end = LineEnd::lf;

  /// Up to the last field that is not empty.
  size_t width() const;
};

/// Whether a quoted cell may hold line breaks, as in RFC 4180.
enum class Quotes : uint8_t { span_lines, end_with_line };

/// Splits CSV text into rows and fields. Lines end with LF, CRLF or CR.
class RecordReader {
 public:
  RecordReader(std::string_view text, char separator, Quotes quotes = Quotes::span_lines)
      : rest_(text), separator_(separator), quotes_(quotes) {}

  /// False at the end. An error has its line, but no file.
  bool read(Record& record);

 private:
  Field read_field();
  /// False if the quotes turn out to be part of the text, as in `"Jaws" is good`.
  bool read_quoted(size_t open, Field& field);
  bool ends_field(char c) const { return c == separator_ || c == '\n' || c == '\r'; }

  std::string_view rest_;
  char separator_;
  Quotes quotes_;
  int row_ = 0, line_ = 1;
};

}  // namespace lamina::io
