#pragma once

// A constant among the inputs of a call: `{value: [[1, 2], [3, 4]], dtype: int32}`, or a plain number.

#include <lamina/graph/config.h>
#include <lamina/graph/tensor.h>

#include <optional>

namespace lamina::detail {

/// A plain number takes the type `beside`, that of the call's other inputs, if it fits.
Tensor read_constant(const Config& config, std::optional<DType> beside);
Config write_constant(const Tensor& constant);

}  // namespace lamina::detail
