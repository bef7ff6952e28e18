#pragma once

#include <lamina/graph/config.h>

namespace lamina::io {

/// A copy in which every value is located at `where`.
Config placed(const Config& config, const Location& where);

}  // namespace lamina::io
