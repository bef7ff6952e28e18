#include "backends/cuda/fusible_ops.h"

#include "backends/cuda/window.h"

namespace lamina::cuda {

Spec OverWindow::infer(const Specs& inputs) const {
  if (is_backward()) return {input_shape, inputs[0].dtype};
  const DType tap = taps_of(window) <= 256 ? DType::uint8 : DType::int32;
  return {window.output_shape(input_shape, input_shape.back(), name), job == "winner" ? tap : inputs[0].dtype};
}

}  // namespace lamina::cuda
