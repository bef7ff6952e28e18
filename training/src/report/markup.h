#pragma once

// Text for HTML, SVG and the terminal.

#include <cstdint>
#include <string>
#include <string_view>

namespace lamina::detail {

/// Stays text in an element or an attribute. What XML forbids, or would turn the text around, becomes U+FFFD.
std::string escaped(std::string_view text);
/// With control characters spelled out, since a name from a file must neither break a row nor steer the terminal.
std::string printable(std::string_view text);
/// How many cells of a monospaced font it takes.
int columns_of(std::string_view text);
/// Cut to `most_columns`, with an ellipsis.
std::string shortened(std::string_view text, int most_columns);

/// "1,234,567"
std::string grouped(int64_t number);
/// "1 row", "1,200 rows"
std::string counted(int64_t count, std::string_view noun);
std::string with_digits(double number, int digits = 4);
/// With four digits, but "41,207" where that would give "4.121e+04".
std::string in_short(double number);
/// "93.1%", or a dash for a share of nothing.
std::string percent(int64_t part, int64_t whole);

}  // namespace lamina::detail
