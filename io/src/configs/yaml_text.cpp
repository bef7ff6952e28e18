#include "configs/yaml_text.h"

#include <lamina/graph/error.h>

#include <algorithm>

namespace lamina::io {
namespace {

constexpr size_t none = std::string_view::npos;

/// Each with its line feed.
template <class Visit>
void for_each_line(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    visit(text.substr(0, length));
    text.remove_prefix(length);
  }
}

void refuse_stray_marks(std::string_view line) {
  static constexpr std::pair<std::string_view, std::string_view> false_spaces[] = {
      {"\u00a0", "a no-break space (U+00A0)"},
      {"\u202f", "a narrow no-break space (U+202F)"},
      {"\u200b", "a zero-width space (U+200B)"},
      {"\ufeff", "a byte order mark (U+FEFF)"},
      {"\u3000", "a full-width space (U+3000)"}};
  require(!line.starts_with("```"), "``` is Markdown's code fence, not YAML. Remove it.");
  for (const unsigned char code : line) {
    if (code < ' ' && code != '\t' && code != '\n' && code != '\r')
      refuse("this line has the control character {}, which YAML does not take.", int{code});
  }
  const std::string_view unquoted = line.substr(0, line.find_first_of("#'\""));
  for (const auto& [mark, name] : false_spaces) {
    for (size_t at = unquoted.find(mark); at != none; at = unquoted.find(mark, at + 1)) {
      // Between letters it is a part of a name, as in the paths of some systems.
      if (at > 0 && std::string_view(" :-,[{").find(unquoted[at - 1]) == none) continue;
      refuse("this line has {} where YAML takes only a plain space.", name);
    }
  }
}

bool has_content(std::string_view line) {
  const size_t first = line.find_first_not_of(" \t");
  return first != none && std::string_view("#\r\n").find(line[first]) == none;
}

/// `tab` takes the place of each tab that indents.
std::string with_tabs_as(std::string_view tab, std::string_view text) {
  std::string result;
  for_each_line(text, [&](std::string_view line) {
    const size_t indent = std::min(line.find_first_not_of(" \t"), line.size());
    for (const char c : line.substr(0, has_content(line) ? indent : 0)) result += c == '\t' ? tab : " ";
    line.remove_prefix(indent);
    if (line.starts_with("-\t")) {
      result += "- ";
      line.remove_prefix(2);
    }
    result += line;
  });
  return result;
}

}  // namespace

std::string checked_lines(std::string text, const std::string& origin) {
  constexpr std::string_view byte_order_mark = "\ufeff";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  for (size_t at = text.find('\r'); at != none; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  Location where = {origin};
  for_each_line(text, [&](std::string_view line) {
    ++where.line;
    located(where, [&] { refuse_stray_marks(line); });
  });
  return text;
}

std::vector<std::string> readings_without_tabs(const std::string& text) {
  if (text.find('\t') == none) return {};
  bool indents_with_spaces = false;
  for_each_line(text,
                [&](std::string_view line) { indents_with_spaces |= line.starts_with(' ') && has_content(line); });
  if (indents_with_spaces) return {with_tabs_as("\t", text)};
  // After "- key: value", a line that is one tab deeper can only be meant to line up with the key.
  return {with_tabs_as("    ", text), with_tabs_as("  ", text)};
}

}  // namespace lamina::io
