#pragma once

#include <lamina/training/model.h>

namespace lamina::detail {

/// The opposite of CompileOptions::from_config.
Config compile_config(const CompileOptions& options);

}  // namespace lamina::detail
