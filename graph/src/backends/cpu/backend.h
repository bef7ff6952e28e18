#pragma once

#include "compiler/backend.h"

namespace lamina::cpu {

detail::Backend backend();

}  // namespace lamina::cpu
