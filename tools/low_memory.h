#pragma once

namespace lamina::program {

/// From here on, running out of memory in a thread that cannot pass the error on ends the program with one message and
/// this status, and threads reserve little of a limited address space.
void prepare_for_low_memory(int status);

}  // namespace lamina::program
