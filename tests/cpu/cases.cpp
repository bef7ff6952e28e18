#include "cases.h"

#include <lamina/graph/internal/ir.h>

namespace lamina::cpu_test {

Shape Dice::shape(int64_t rank, int64_t longest) {
  Shape result;
  for (int64_t axis = 0; axis < rank; ++axis) result.emplace_back(between(1, longest));
  return result;
}

Tensor Dice::floats(const Shape& shape, double low, double high) {
  Tensor result = detail::allocate_tensor({shape, DType::float32});
  auto* values = detail::elements_of<float>(result);
  for (int64_t i = 0, count = shape.elements(); i < count; ++i) {
    values[i] = static_cast<float>(low + (high - low) * static_cast<double>(engine_()) * 0x1p-32);
  }
  return result;
}

Tensor Dice::integers(const Shape& shape, int64_t low, int64_t high, DType dtype) {
  const Tensor result = detail::allocate_tensor({shape, DType::int64});
  auto* values = detail::elements_of<int64_t>(result);
  for (int64_t i = 0, count = shape.elements(); i < count; ++i) values[i] = between(low, high);
  return detail::converted(result, dtype);
}

Tensor Dice::values(const Shape& shape, DType dtype) {
  if (dtype == DType::float32) return floats(shape);
  return dtype == DType::boolean ? integers(shape, 0, 1, dtype) : integers(shape, -9, 9, dtype);
}

const Cases& all_cases() {
  static const Cases cases = [] {
    Cases result;
    Dice dice(1);
    add_network_cases(result, dice);
    add_small_op_cases(result, dice);
    add_recurrence_cases(result, dice);
    add_transformer_cases(result, dice);
    add_live_rows_cases(result, dice);
    add_stored_product_cases(result, dice);
    return result;
  }();
  return cases;
}

std::string describe(const Case& call) {
  return format_text("{} {} on {}", call.op->name(), call.op->attributes(), specs_of(call.inputs));
}

}  // namespace lamina::cpu_test
