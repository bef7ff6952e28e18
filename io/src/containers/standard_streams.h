#pragma once

// Standard input and output in the place of files.

#include <string>
#include <string_view>

namespace lamina::io {

inline constexpr auto standard_input_path = "/dev/stdin", standard_output_path = "/dev/stdout";

inline bool is_standard_input(std::string_view name) { return name == "-" || name == standard_input_path; }
inline bool is_standard_output(std::string_view name) { return name == "-" || name == standard_output_path; }

/// Reads standard input to its end, and gives its first bytes. From then on `standard_input_path` is a plain file with
/// that content, in memory, which readers can open again and read at any place.
std::string keep_standard_input(size_t most_bytes);
/// Throws an Error if it does not take all of them.
void write_standard_output(std::string_view bytes);

}  // namespace lamina::io
