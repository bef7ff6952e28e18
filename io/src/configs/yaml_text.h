#pragma once

// What editors, terminals and pasting do to YAML's text.

#include <string>
#include <vector>

namespace lamina::io {

/// With line feeds for lone carriage returns, which yaml-cpp overlooks. Refuses marks that the parser would take for
/// letters, and so blame something else.
std::string checked_lines(std::string text, const std::string& origin);

/// For a text that yaml-cpp refuses: what it can mean with spaces for its tabs, the likeliest first. Tabs that indent
/// are replaced only if no line starts with a space, since their width would then decide the meaning.
std::vector<std::string> readings_without_tabs(const std::string& text);

}  // namespace lamina::io
