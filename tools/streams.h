#pragma once

#include <string_view>

namespace lamina::program {

/// Comes first in `main`. After it, a standard stream that is closed, or a pipe that nobody reads, only fails to take
/// what is written to it.
void prepare_streams();

/// Whether standard output is a pipe that nobody reads any longer.
bool has_lost_reader();

/// Writes a line to standard error. A line that cannot be written is lost, and the program goes on.
void say(std::string_view line);

}  // namespace lamina::program
