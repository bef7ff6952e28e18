#pragma once

// Text for HTML and SVG.

#include <cstdint>
#include <string>
#include <string_view>

namespace lamina::detail {

/// Stays text in an element or an attribute. What XML forbids, or would turn the text around, becomes U+FFFD.
std::string escaped(std::string_view text);
/// How many cells of a monospaced font it takes.
int columns_of(std::string_view text);
/// Cut to `most_columns`, with an ellipsis.
std::string shortened(std::string_view text, int most_columns);

/// "1,234,567"
std::string grouped(int64_t number);
/// "1 row", "1,200 rows"
std::string counted(int64_t count, std::string_view noun);
std::string with_digits(double number, int digits = 4);
/// "93.1%", or a dash for a share of nothing.
std::string percent(int64_t part, int64_t whole);

}  // namespace lamina::detail
