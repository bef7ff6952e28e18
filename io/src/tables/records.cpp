#include "tables/records.h"

#include "tables/table.h"
#include "text/text.h"

namespace lamina::io {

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

std::string Field::verbatim_text(LineEnd line_end) const {
  std::string result;
  for (size_t i = 0; i < untrimmed.size(); ++i) {
    const std::string_view rest = untrimmed.substr(i);
    if (is_quoted && rest.starts_with("\"\"")) ++i;
    if (line_end != LineEnd::lf && rest.starts_with("\r\n")) ++i;
    result += line_end == LineEnd::cr && untrimmed[i] == '\r' ? '\n' : untrimmed[i];
  }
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
    if (ends_row)
      record.end = rest_.starts_with("\r\n") ? LineEnd::crlf : (rest_[0] == '\r' ? LineEnd::cr : LineEnd::lf);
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
  field.untrimmed = rest_.substr(0, end);
  field.raw = trimmed(field.untrimmed);
  rest_.remove_prefix(end);
  return field;
}

bool RecordReader::read_quoted(size_t open, Field& field) {
  size_t close = open + 1;
  while (close < rest_.size() && (rest_[close] != '"' || rest_.substr(close).starts_with("\"\""))) {
    if (quotes_ == Quotes::end_with_line && (rest_[close] == '\n' || rest_[close] == '\r')) break;
    close += rest_[close] == '"' ? 2 : 1;
  }
  const bool is_closed = close < rest_.size() && rest_[close] == '"';
  if (!is_closed && quotes_ == Quotes::end_with_line) {
    field.leaves_quote_open = true;
    return false;
  }
  if (!is_closed)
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
  field = {.raw = trimmed(inside), .is_quoted = true, .untrimmed = inside};
  line_ += breaks;
  rest_.remove_prefix(end);
  return true;
}

}  // namespace lamina::io
