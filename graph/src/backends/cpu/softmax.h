#pragma once

#include <cstdint>

namespace lamina::cpu {

void softmax_in_place(float* row, int64_t length);

}  // namespace lamina::cpu
