// The one source that knows the checkout's place, so that ccache can share all others between checkouts.

#include "scratch.h"

namespace lamina::test {

std::string source_path(const std::string& name) { return LAMINA_SOURCE_DIR "/" + name; }
std::string build_path(const std::string& name) { return LAMINA_BUILD_DIR "/" + name; }

}  // namespace lamina::test
