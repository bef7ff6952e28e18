#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lamina::io {

struct Field {
  /// Trimmed. In a quoted field, quotes are still doubled.
  std::string_view raw;
  bool is_quoted = false;

  /// Writes the field's text and returns its end. `target` may be anywhere up to `raw` itself.
  char* copy_to(char* target) const;
  std::string text() const;
};

struct Record {
  std::vector<Field> fields;
  /// Where it starts.
  int row = 0, line = 0;

  /// Up to the last field that is not empty.
  size_t width() const;
};

/// Splits CSV text into rows and fields. Lines end with LF, CRLF or CR.
class RecordReader {
 public:
  RecordReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// False at the end. An error has its line, but no file.
  bool read(Record& record);

 private:
  Field read_field();
  /// False if the quotes turn out to be part of the text, as in `"Jaws" is good`.
  bool read_quoted(size_t open, Field& field);
  bool ends_field(char c) const { return c == separator_ || c == '\n' || c == '\r'; }

  std::string_view rest_;
  char separator_;
  int row_ = 0, line_ = 1;
};

struct Header {
  char separator = ',';
  /// Counted from 1. It is 0 if all rows are empty.
  int row = 0;
};
/// The separator and row that give most of the `wanted` names, and then the most regular rows below.
Header find_header(std::string_view text, const std::vector<std::string>& wanted, char separator);

}  // namespace lamina::io
