#include "jobs/wrapped_text.h"

#include <sstream>

namespace lamina::detail {

std::string wrapped(const std::string& start, const std::string& text, const std::string& indent) {
  constexpr size_t line_width = 80;
  std::string lines, line = start;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (line.size() > start.size() && line.size() + 1 + word.size() > line_width) {
      lines += line + "\n";
      line = indent;
    }
    line += (line.size() > start.size() ? " " : "") + word;
  }
  return lines + line + "\n";
}

std::string wrapped(const std::string& start, const std::string& text) {
  return wrapped(start, text, std::string(start.size(), ' '));
}

}  // namespace lamina::detail
