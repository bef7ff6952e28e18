#pragma once

namespace lamina::detail {

/// The instruction set of the cpu backend's kernels: "AVX2".
const char* instruction_set();

}  // namespace lamina::detail
