// Cases for the products with int8 and 16-bit kernels.

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/ops.h>

#include <array>

#include "backends/cpu/live_rows/packed_ops.h"
#include "backends/cpu/live_rows/row_form.h"
#include "backends/cpu/rules/fused_stored_products.h"
#include "cases.h"
#include "ops/elementwise.h"

namespace lamina::cpu_test {

Tensor quantizable_rows(Dice& dice, int64_t rows, int64_t columns) {
  std::vector<float> values(rows * columns);
  for (float& value : values) value = static_cast<float>(10 * dice.between(-126, 126) + dice.between(-3, 3)) / 1270;
  for (int64_t row = 0; row < rows; ++row) values[row * columns + dice.between(0, columns - 1)] = dice.coin() ? 1 : -1;
  return tensor(values, {rows, columns});
}

void add_stored_product_cases(Cases& cases, Dice& dice) {
  // They reach the products of few rows, with several slices and blocks, and the direct, paired and tiled ones.
  const std::array<std::array<int64_t, 3>, 11> sizes = {{{1, 1, 1},
                                                         {3, 9, 5},
                                                         {1, 300, 77},
                                                         {2, 67, 2100},
                                                         {3, 1100, 70},
                                                         {7, 130, 131},
                                                         {8, 64, 64},
                                                         {9, 33, 17},
                                                         {37, 270, 70},
                                                         {130, 140, 150},
                                                         {400, 40, 65}}};
  for (const auto& [rows, depth, columns] : sizes) {
    const Tensor x = dice.floats({rows, depth}), bias = dice.floats({columns}), addend = dice.floats({rows, columns});
    const Tensor all = tensor(static_cast<double>(rows), DType::int32);
    const auto add_on_live_rows = [&](auto op, const detail::Mask& has_rows, Tensors inputs, int64_t terms) {
      const detail::OpCall call{cpu::op_of(op), specs_of(inputs)};
      inputs.push_back(all);
      cases.push_back({std::make_shared<cpu::OnLiveRows>(call, has_rows, detail::Mask{true}), inputs, terms});
    };
    cases.add(prim::QuantizeRows{}, {quantizable_rows(dice, rows, depth)});
    for (const bool transpose : {false, true}) {
      const Shape shape = transpose ? Shape{columns, depth} : Shape{depth, columns};
      const Tensor bytes = dice.integers(shape, -128, 127, DType::int8), floats = dice.floats(shape);
      const Tensor halves = detail::converted(floats, DType::bfloat16);
      cases.add(prim::Cast{DType::float32}, {transpose ? bytes : halves});
      const prim::WideningMatMul widening{transpose};
      cases.add(widening, {x, detail::converted(floats, DType::float16)}, depth);
      cases.add(widening, {x, bytes}, 128 * depth);
      cases.add(cpu::Fused<prim::WideningMatMul>{widening, {.bias = true, .addend = true, .relu = true}},
                {x, halves, bias, addend}, depth + 2);
      add_on_live_rows(widening, {true, false}, {x, halves}, depth);

      const prim::QuantizedMatMul quantized{transpose};
      const Tensors operands = {dice.integers({rows, depth}, -127, 127, DType::int8), bytes,
                                dice.floats({rows, 1}, 200, 400), dice.floats({columns}, 200, 400)};
      cases.add(quantized, operands);
      cases.add(
          cpu::Fused<prim::QuantizedMatMul>{quantized, {.bias = true, .addend = true, .relu = transpose}, !transpose},
          detail::joined(operands, Tensors{bias, addend}), 8);
      add_on_live_rows(quantized, {true, false, true, false}, operands, 0);
    }
  }
}

}  // namespace lamina::cpu_test
