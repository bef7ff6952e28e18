#pragma once

#include <lamina/training/server.h>

namespace lamina::program {

/// Prints the server's address once it answers, and returns after SIGTERM or SIGINT.
void serve(const std::string& path, const ServerOptions& options);

}  // namespace lamina::program
